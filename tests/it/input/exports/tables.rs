//! CSV and TSV, as consoles and spreadsheets save them.

use serde_json::json;

use super::{clean, export};
use crate::filter::ids;
use crate::support::{Folder, event, numbered, run};

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

#[test]
fn a_column_of_events_is_read_in_every_dialect() {
    let events = [1, 2].map(|number| event(number, json!({"userAgent": "a,b;\"c\"\té"})));
    let [a, b] = events.clone().map(|event| quoted(&event.to_string()));
    let (pretty, klog) =
        (quoted(&format!("{:#}", events[1])), "\"I0301 12:00:00.000000 1 a.go:1] up\"");
    let tables = [
        format!("time,message\n1,{klog}\n1,{a}\n\n  \n2,{pretty}"),
        format!("\u{feff}sep=;\r\n\"time\";\"the line\";n\r\n1,5;{a};\r\n2,5;{b};x\r\n"),
        format!("message\n{a}\nmessage\n{b}\n"),
        format!("1,{a}\n2,{b}\n"),
        format!("time\tmessage\n1\t{a}\n2\t{b}\n"),
        format!("time\tmessage\tnode name\n1\t{}\tcp0\n2\t{}\t\"cp1\n", events[0], events[1]),
        format!("time\tmessage\n1\t{}\n2\t{}\n", events[0], events[1]),
    ];
    for table in tables {
        let utf16: Vec<u8> = table.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for input in [table.as_bytes(), &utf16] {
            assert_eq!(run(&["filter"], input).exits(0).events(), events, "{table}");
        }
    }
}

#[test]
fn a_callers_text_in_a_column_of_its_own_is_no_event() {
    let planted = event(0, json!({})).to_string();
    let whole = event(1, json!({"userAgent": planted})).to_string();
    let tables = [
        format!("AuditId,Stage,UserAgent\n1,ResponseComplete,{}\n", quoted(&planted)),
        format!("agent,@message\n{},{}\n", quoted(&planted), quoted(&whole)),
        format!("{},{},x\n", quoted(&planted), quoted(&whole)),
        format!("verb\tuserAgent\t@message\nget\t{planted}\t{whole}\n"),
    ];
    for table in tables {
        assert_eq!(ids(&run(&["filter"], &table).exits(0)), "1", "{table}");
    }
}

#[test]
fn a_damaged_row_is_named_and_costs_no_other() {
    let row = |number| quoted(numbered([number]).trim());
    let table = format!("a,b\n1,{}\n{}\n1,{}\n1,{}", row(1), row(2), row(3), &row(4)[..90]);
    let output =
        run(&["filter"], table).exits(1).says("stdin:3: the row has 1 cell,").says("stdin:5: ");
    assert_eq!(ids(&output), "1 3");
}

#[test]
fn a_title_blank_rows_and_spaces_around_the_names_make_no_difference() {
    let in_tabs = format!("time\tmessage\tnode\n1\t{}\tcp0\n", event(1, json!({})));
    let in_one_column = format!("message\n{}\n", quoted(numbered([1]).trim()));
    let exports = ["aks-portal-export.csv", "eks-insights-console.csv"].map(|name| {
        String::from_utf8(export(name)).unwrap().trim_start_matches('\u{feff}').to_owned()
    });
    for table in exports.into_iter().chain([in_tabs, in_one_column]) {
        let clean = run(&["filter"], &table).exits(0).stdout;
        let (header, rows) = table.split_once('\n').unwrap();
        let delimiter = if header.contains('\t') { "\t" } else { "," };
        let padding = delimiter.repeat(header.matches(delimiter).count());
        let names = Vec::from_iter(header.split(delimiter).map(str::trim));
        for edited in [
            format!("\u{feff}User activity, March\n\n{table}"),
            format!("\r\n \r\n{table}"),
            format!("Audit export{padding}\n2026-03-01{padding}\n{padding}\n{table}"),
            format!(" {} \n{rows}", names.join(&format!(" {delimiter} "))),
            format!("\"{}\"\n{rows}", names.join(&format!("\"{delimiter} \""))),
        ] {
            let output = run(&["filter"], &edited);
            assert!(
                output.code == Some(0) && output.stdout == clean,
                "{}: {}",
                &edited[..90],
                output.stderr
            );
        }
    }
    let spaced = run(&["filter"], "AuditId, Verb , User\n1, get , \n").exits(0).events();
    assert_eq!((&spaced[0]["verb"], spaced[0].get("user")), (&json!("get"), None));
    let damaged = format!("Title\n\na,b\n1,{0}\n{0}\n", quoted(numbered([1]).trim()));
    run(&["filter"], damaged).exits(1).says("stdin:5: the row has 1 cell,");
}

#[test]
fn a_table_with_an_edited_header_is_named_and_never_passed_over() {
    let table = String::from_utf8(export("aks-portal-export.csv")).unwrap();
    for edited in ["Notes\n".repeat(40) + &table, table.replacen("AuditId", "Audit Id", 1)] {
        let folder = Folder::new();
        folder.write("logs/a.csv", edited);
        folder.write("logs/b.log", numbered([1]));
        folder.run(&["filter", "logs"]).exits(1).says("header that is not as it was exported");
    }
}

#[test]
fn an_ambiguous_or_local_time_gets_a_message() {
    let table = String::from_utf8(export("aks-portal-export.csv")).unwrap();
    for odd in [table.replace("12/25/2026", "12/11/2026"), table.replace("[UTC]", "[Local Time]")] {
        let output =
            run(&["filter"], odd).exits(0).says("11 events, the first at stdin:2, with a time");
        assert_eq!(output.says("ambiguous date").events().len(), 11);
    }
}

#[test]
fn a_table_in_a_folder_is_read_with_its_neighbours() {
    let folder = Folder::new();
    folder.write("logs/1.csv", export("eks-insights-console.csv"));
    folder.write("logs/2.csv", "name,size\nweb,3\n");
    folder.write("logs/3.json", export("elastic-search-response.json"));
    assert!(folder.run(&["filter", "logs"]).exits(0).events() == [clean(), clean()].concat());
}
