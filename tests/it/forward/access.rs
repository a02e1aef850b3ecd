//! Tokens, headers and certificates.

use super::receiver::{Receiver, Reply};
use super::*;
use crate::support::numbered;

const TOKEN: &str = "a-token-for-this-test";

#[test]
fn the_token_and_the_headers_are_sent() {
    let folder = Folder::new();
    folder.write("token", format!("{TOKEN}\r\n"));
    folder.write("headers", "# Loki\nX-Scope-OrgID: prod \n\nContent-Type: application/json\n");
    for (protocol, scheme) in [("jsonl", "Bearer"), ("splunk", "Splunk")] {
        let receiver = Receiver::start();
        let options =
            ["--protocol", protocol, "--output-token-file=token", "--output-header-file=headers"];
        send(&folder, &receiver.url(), &options, numbered(0..1)).exits(0);
        let request = &receiver.requests()[0];
        assert_eq!(request.header("authorization"), Some(&*format!("{scheme} {TOKEN}")));
        assert_eq!(request.header("x-scope-orgid"), Some("prod"));
        assert_eq!(request.header("content-type"), Some("application/json"));
    }
}

#[test]
fn no_secret_is_logged_even_if_the_receiver_echoes_it() {
    let folder = Folder::new();
    folder.write("token", TOKEN);
    folder.write("headers", format!("X-Key: Basic {TOKEN}-2"));
    folder.write("no-header", format!("A: b\n{TOKEN}"));
    folder.write("two-words", format!("Bearer {TOKEN}"));
    let receiver = Receiver::answering(|request| {
        Reply::with_body(401, format!("{} {:?}", request.path, request.headers))
    });
    let url = receiver.url();
    let cases = [
        (url.clone(), "--output-token-file=token", "[hidden]"),
        (url.clone(), "--output-header-file=headers", "[hidden]"),
        (url.clone(), "--output-header-file=no-header", "no-header:2: expected a header"),
        (url.clone(), "--output-token-file=two-words", "must hold one token"),
        (format!("{url}/in?key={TOKEN}"), "--threads=1", "/in refused the credentials"),
        (format!("http://127.0.0.1:0/?key={TOKEN}"), "--retry-for=1ms", "cannot be reached"),
        (url.replace("//", &format!("//admin:{TOKEN}@")), "--threads=1", "user or password"),
        (format!("http://admin:{TOKEN}@127.0.0.1:x/"), "--threads=1", "invalid port"),
    ];
    for (url, option, message) in cases {
        let output = send(&folder, &url, &[option], numbered(0..1)).exits(2).says(message);
        assert!(!output.stderr.contains(TOKEN), "{}", output.stderr);
    }
}

#[test]
fn unusable_credentials_are_refused_before_any_request() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    for (name, content) in [("text", TOKEN), ("empty", "\n"), ("headers", "Authorization: a")] {
        folder.write(name, content);
    }
    let (plain, tls) = (receiver.url(), receiver.url().replace("http", "https"));
    let cases: [(&str, &[&str], &str); 7] = [
        (&plain, &["--output-token-file=missing"], "cannot read missing"),
        (&plain, &["--output-token-file=empty"], "empty is empty"),
        (&plain, &["--output-token-file=text", "--output-header-file=headers"], "both set"),
        (&plain, &["--output-ca=text"], "need an https:// URL"),
        (&tls, &["--output-ca=text"], "text holds no certificate"),
        (&tls, &["--output-cert=text"], "must be given together"),
        (&tls, &["--output-cert=text", "--output-key=text"], "a certificate and its key"),
    ];
    for (url, options, message) in cases {
        send(&folder, url, options, numbered(0..1)).exits(2).says(message);
    }
    assert_eq!(receiver.request_count(), 0);
}

#[test]
fn loopback_is_reached_without_the_proxy_of_the_environment() {
    let (folder, receiver, proxy) = (Folder::new(), Receiver::start(), Receiver::start());
    for url in [receiver.url(), receiver.url().replace("127.0.0.1", "localhost")] {
        let mut filter = folder.command(&["filter", "--output", &url]);
        filter.env("HTTP_PROXY", proxy.url()).env("ALL_PROXY", proxy.url());
        filter.env_remove("NO_PROXY").env_remove("no_proxy");
        run_command(&mut filter, numbered(0..1).as_bytes()).exits(0);
    }
    assert_eq!((receiver.request_count(), proxy.request_count()), (2, 0));
}

#[test]
fn mutual_tls_needs_the_right_certificates_on_both_sides() {
    let folder = Folder::new();
    for name in ["server", "client", "stranger"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        folder.write(&format!("{name}.crt"), made.cert.pem());
        folder.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let access = ["--tls-cert=server.crt", "--tls-key=server.key", "--client-ca=client.crt"];
    let (serve, url) = start_serve(&folder, &access);
    let send_with = |ca: &str, certificate: &str, key: &str, number| {
        let options = [
            "--protocol=webhook",
            &format!("--output-ca={ca}.crt"),
            &format!("--output-cert={certificate}.crt"),
            &format!("--output-key={key}.key"),
        ];
        send(&folder, &url, &options, numbered([number]))
    };
    send_with("stranger", "client", "client", 1).exits(2).says("is not trusted");
    send_with("server", "stranger", "stranger", 2).exits(2).says("not accept our certificate");
    send_with("server", "client", "stranger", 3).exits(2).says("cannot set up TLS");
    send(&folder, &url, &["--output-ca=server.crt"], numbered([4]))
        .exits(2)
        .says("refused the credentials");
    send_with("server", "client", "client", 5).exits(0);
    assert_eq!(serve.terminate().exits(0).text(), numbered([5]));
}
