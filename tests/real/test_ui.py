"""Every view of `audit-proc ui` in Chromium, against the real program."""

import json
import re
from urllib.parse import quote

import pytest
from harness import AUDIT_PROC, ROOT
from harness.browser import Ui, chromium, json_lines, region, run_shown, settle
from harness.process import run
from playwright.sync_api import expect

INCIDENT = ROOT / "samples/incident.log.zst"
BUILDER = "system:serviceaccount:ci:builder"
VIEWS = [
    "",
    "view=explore&is=k8s.callerKind:person&not=verb:get",
    "view=explore&event=234142ec-b413-4809-a9c3-e7f3039c4610",
    f"view=caller&field=user&value={BUILDER}",
    "view=objects&namespace=payments",
    "view=object&namespace=shop&object=deployments.apps/web&at=2026-12-25T20:45:39.273717Z",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def sample():
    with Ui(INCIDENT) as ui:
        yield ui
        ui.stop()


@pytest.fixture
def page(browser):
    """The test fails if the page throws, breaks its policy, or loads anything from elsewhere."""
    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Kolkata") as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda it: it.text.startswith("Failed to load") or faults.append(it.text))
        page.on("request", lambda it: re.match(r"http://127\.0\.0\.1:|file:|blob:", it.url) or faults.append(it.url))
        yield page
        assert faults == []


def visit(page, ui, query=""):
    page.goto("about:blank")
    page.goto(ui.address(query))
    settle(page)


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).first.click()
    settle(page)


def total(page):
    return int(page.locator(".legend.requests strong").inner_text().replace(",", ""))


def counted(*arguments, env=None):
    [row] = json_lines(run(AUDIT_PROC, "count", *arguments, "--measure=errors", "--format=json", env=env).stdout)
    return row["requests"]


def assert_lists(page, incidents):
    headlines = page.locator(".headline").all_inner_texts()
    assert headlines and all(it["summary"].endswith(text) for it, text in zip(incidents, headlines, strict=True))


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.path()


def test_an_incident_leads_to_its_event_its_token_and_the_object(page, sample):
    visit(page, sample)
    assert sample.token not in page.url
    incidents = json_lines(run_shown(region(page, "Incidents, worst first")))
    assert_lists(page, incidents)
    messages = [alert["message"] for alert in incidents[0]["alerts"]]
    assert page.locator(".message a").all_inner_texts() == messages

    click(page, "link", next(message for message in messages if "privileged container" in message))
    event = region(page, "Event")
    expect(event).to_contain_text("privileged: true")
    click(page, "button", "RequestReceived")
    expect(event).not_to_contain_text("privileged: true")
    click(page, "button", "ResponseComplete")
    event.get_by_role("link", name="JTI=8e847e36").click()
    settle(page)
    token = page.locator("h1").inner_text()
    assert total(page) == counted(INCIDENT, f"--where=credential = '{token}'") == 9
    expect(page.get_by_role("group", name="Callers")).to_contain_text(BUILDER)
    roles = region(page, "The roles that it would need")
    assert roles.locator("pre").text_content() == run_shown(roles, status=1).decode()

    page.go_back()
    event.get_by_role("link", name="kube-system/node-debug").click()
    expect(page.locator(".entry").first).to_contain_text(f"create by {BUILDER}")


def test_an_incidents_link_selects_what_its_command_does(page, sample):
    visit(page, sample)
    requests = json_lines(run_shown(page.locator("article"), "--per-request"))
    click(page, "link", "Explore its requests")
    assert total(page) == len(requests)


def test_facets_include_and_exclude_and_the_address_holds_it_all(page, sample):
    visit(page, sample, "view=explore")
    everything = total(page)
    assert everything == counted(INCIDENT)
    click(page, "button", "Only Kind of caller person")
    people = total(page)
    # What a facet shows is what a click on it gives or takes away.
    for facet, value in [("Status", "200"), ("Namespace", "(none)"), ("Caller", "admin")]:
        before, row = total(page), page.get_by_role("button", name=f"Only {facet} {value}", exact=True)
        shown = int(row.locator("+ .count").inner_text())
        click(page, "button", f"Only {facet} {value}")
        assert total(page) == shown
        page.go_back()
        expect(page.locator(".legend.requests strong")).to_have_text(str(before))
        click(page, "button", f"Without {facet} {value}")
        assert 0 < total(page) == before - shown
    narrowed = total(page)
    assert narrowed == sum(row["requests"] for row in json_lines(run_shown(region(page, "Over time"), "--format=json")))
    assert page.locator("table.requests tbody tr").count() == narrowed < people

    page.reload()
    settle(page)
    assert total(page) == narrowed
    for chip in page.locator(".chip").all_inner_texts():
        click(page, "button", f"Remove: {chip}")
    assert total(page) == everything
    page.get_by_role("group", name="Resource").get_by_role("button", name="more").click()
    expect(page.get_by_role("group", name="Resource").locator("li")).to_have_count(70)


def test_the_histogram_zooms_by_dragging_and_by_keys(page, sample):
    visit(page, sample, "view=explore")
    box = page.locator(".chart").bounding_box()
    for share, action in [(0.255, page.mouse.down), (0.745, page.mouse.up)]:
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 50)
        action()
    settle(page)
    expect(page.get_by_label("From")).to_have_value("2026-12-25 20:44:58")
    assert total(page) == counted(INCIDENT, "--since=2026-12-25T20:44:58Z", "--until=2026-12-25T20:45:38Z")
    page.mouse.move(0, 0)
    for key in ["Home", "ArrowRight", "Shift+ArrowRight", "Enter"]:
        page.locator(".chart").press(key)
    settle(page)
    assert total(page) == counted(INCIDENT, "--since=2026-12-25T20:44:59Z", "--until=2026-12-25T20:45:01Z")
    expect(page.locator(".chart")).to_be_focused()
    click(page, "button", "All time")
    assert total(page) == counted(INCIDENT)


def test_a_condition_is_completed_checked_and_saved_by_keyboard(page, sample):
    visit(page, sample, "view=explore")
    box = page.get_by_role("combobox", name="--where")
    box.press_sequentially("verb = delete and usr = x")
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did you mean")
    assert "where" not in page.url
    box.fill("verb = delete and ")
    box.press_sequentially("imperso")
    box.press("Tab")
    box.press_sequentially("exists")
    box.press("Enter")
    expect(page.locator("table.requests tbody tr")).to_have_count(1)
    condition = "--where=verb = delete and impersonated exists"
    assert saved(page, "Save JSON").read_bytes() == run(AUDIT_PROC, "filter", INCIDENT, condition).stdout
    assert f"alice@example.com,{BUILDER}" in saved(page, "Save CSV").read_text()

    page.locator("a.opens").press("Enter")
    expect(region(page, "Event")).to_contain_text("impersonatedUser")
    page.keyboard.press("Escape")
    expect(region(page, "Event")).to_be_hidden()
    expect(page.locator("a.opens")).to_be_focused()


def test_the_table_pages_to_the_end_and_back(page, sample):
    visit(page, sample, "view=explore&is=verb:update")
    pages = []
    while True:
        links = page.locator("a.opens")
        pages.append(links.evaluate_all("all => all.map(it => new URL(it.href).searchParams.get('event'))"))
        if not page.get_by_role("link", name="Older").count():
            break
        click(page, "link", "Older")
    assert len(pages) > 2
    requests = json_lines(run_shown(region(page, "Requests")))
    assert {it for ids in pages for it in ids} == {it["auditID"] for it in requests}
    click(page, "link", "Newer")
    assert pages[-2][0] in page.locator("a.opens").first.get_attribute("href")


def test_a_mark_in_a_lane_shows_the_difference_the_author_and_the_object(page, sample):
    visit(page, sample, "view=objects")
    page.get_by_role("link", name="shop").click()
    page.locator(".lane", has_text="deployments.apps web").get_by_title("20:45:39 changed").click()
    settle(page)
    chosen, state = page.locator(".entry[aria-current]"), region(page, "The object")
    expect(chosen).to_contain_text("by alice@example.com")
    assert chosen.locator(".difference li > *").all_text_contents() == ["spec.replicas", "5", "1"]
    expect(chosen).to_be_in_viewport()
    assert state.locator("pre").text_content() == run_shown(state).decode()
    for moment, text in [("2026-12-25 20:45:31", "image: registry.example/web:1.3"), ("2026-12-26", "removed")]:
        state.get_by_label("At", exact=True).fill(moment)
        page.keyboard.press("Enter")
        expect(state).to_contain_text(text)


def test_times_switch_to_local_and_the_address_stays_in_utc(page, sample):
    visit(page, sample, "view=explore&is=user:bob@example.com")
    expect(page.locator("a.opens").first).to_contain_text("2026-12-25 20:44:5")
    page.get_by_label("Time zone").select_option("local")
    expect(page.locator("a.opens").first).to_contain_text("2026-12-26 02:14:5")
    page.get_by_label("From").fill("2026-12-26 03:00")
    page.keyboard.press("Enter")
    expect(region(page, "Requests")).to_contain_text("No request matches")
    assert quote("2026-12-25T21:30:00Z") in page.url


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_view_has_labels_and_contrast_and_fits_1024_pixels(page, sample, theme):
    axe = (ROOT / ".ci/browser/node_modules/axe-core/axe.min.js").read_text()
    page.set_viewport_size({"width": 1024, "height": 768})
    visit(page, sample)
    page.get_by_label("Theme").select_option(theme)
    for view in VIEWS:
        visit(page, sample, view)
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) < 128) == (theme == "dark")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1024, view
        page.evaluate(axe)
        options = {"runOnly": ["wcag2a", "wcag2aa"], "preload": False, "resultTypes": ["violations"]}
        result = page.evaluate("options => axe.run(options)", options)
        assert [(it["id"], it["nodes"][0]["html"]) for it in result["violations"]] == [], view
        assert "color-contrast" in [it["id"] for it in result["passes"]]


def test_a_newer_query_gives_up_the_older_one(page, sample):
    visit(page, sample, "view=explore")
    page.route(re.compile(r"/api/counts.*person"), lambda _never_answered: None)
    with page.expect_request(re.compile(r"/api/counts.*person")) as older:
        page.get_by_role("button", name="Only Kind of caller person").click()
    expect(region(page, "Over time").get_by_role("status")).to_have_text("Loading…")
    with page.expect_event("requestfailed", lambda request: request == older.value):
        click(page, "button", "Only Kind of caller workload")
    assert total(page) == counted(INCIDENT, "--where=k8s.callerKind = workload")


def test_markup_in_every_field_stays_text_on_the_page_and_in_a_saved_incident(page, tmp_path):
    markup = "\"'></title></style><img src=x onerror=alert(1) id=planted>\\\u202e"
    namespace = markup.replace("/", "")
    shown = markup.replace("\u202e", "\\u{202e}")

    def event(number, **changes):
        time = f"2026-03-01T12:00:0{number}.000000Z"
        body = {"kind": "Pod", "apiVersion": "v1", markup: f"{markup}{number}", "big": 2**64 + number,
                "metadata": {"name": "web", "namespace": namespace, "uid": markup, "resourceVersion": str(number)},
                "spec": {"hostPID": True, "containers": [{"name": markup, "image": markup}]}}
        return json.dumps({
            "kind": "Event", "level": "RequestResponse", "auditID": f"{markup}{number}", "stage": "ResponseComplete",
            "verb": "update", "requestURI": f"/api/v1/namespaces/{quote(namespace)}/pods/web?{markup}",
            "user": {"username": markup, "groups": [markup],
                     "extra": {"authentication.kubernetes.io/credential-id": [markup]}},
            "impersonatedUser": {"username": markup}, "sourceIPs": [markup], "userAgent": markup,
            "objectRef": {"resource": "pods", "namespace": namespace, "name": "web", "apiVersion": "v1"},
            "responseStatus": {"code": 200, "message": markup}, "annotations": {markup: markup},
            "requestObject": body, "responseObject": body, "requestReceivedTimestamp": time, "stageTimestamp": time,
        } | changes) + "\n"

    odd = dict.fromkeys(["resource", "subresource", "name", "namespace", "apiGroup"], markup)
    log = tmp_path / "<b id=planted>.log"
    log.write_text(event(1) + event(2) + event(3, verb=markup, objectRef=odd))

    def check(part):
        settle(page)
        expect(part).to_contain_text(shown)
        assert page.locator("#planted, .failed").count() == 0

    with Ui(log) as ui:
        visit(page, ui)
        check(page.locator("article"))
        file = saved(page, "Save as HTML").rename(tmp_path / "incident.html")
        for column in (0, 1, 3):
            page.locator(".cast td").nth(column).get_by_role("link").click()
            check(page.locator("h1"))
            assert total(page) == 3
            page.go_back()
        click(page, "link", "Explore")
        check(region(page, "Facets"))
        page.get_by_role("group", name="Verb").locator(".value", has_text="planted").click()
        check(page.locator(".chip"))
        assert total(page) == len(json_lines(run_shown(region(page, "Requests")))) == 1
        page.locator("a.opens").click()
        check(region(page, "Event"))
        expect(region(page, "Event")).to_contain_text(str(2**64 + 3))
        click(page, "link", "Objects")
        page.locator(".namespaces a").click()
        page.locator(".track .mark").last.click()
        check(page.locator(".entry[aria-current]"))
        expect(page.locator(".entry[aria-current]")).to_contain_text(str(2**64 + 2))
        expect(region(page, "The object")).to_contain_text("planted")
        ui.stop()

    page.goto(file.as_uri())
    check(page.locator(".timeline"))
    assert page.locator("script, img, [href], button").count() == 0
    assert ui.token not in file.read_text()


def test_blind_partial_empty_and_failed_states_say_what_is_going_on(page, tmp_path):
    log, empty = tmp_path / "torn.log", tmp_path / "empty.log"
    log.write_bytes(run(AUDIT_PROC, "filter", INCIDENT, "--policy=builtin:metadata").stdout + b'{"auditID":"torn\n')
    empty.touch()
    with Ui(log, env={"TMPDIR": str(tmp_path)}) as ui:
        visit(page, ui)
        expect(page.locator("main")).to_contain_text(re.compile("rules were blind.*Privileged container"))
        assert "rules were blind" in saved(page, "Save as HTML").read_text()
        click(page, "link", "Explore")
        expect(region(page, "Over time")).to_contain_text(f"Partial answer. 1 record could not be read: {log}:")
    click(page, "button", "Only Verb get")
    expect(region(page, "Requests").get_by_role("alert")).to_contain_text("audit-proc does not answer")

    with Ui(empty) as ui:
        page.goto(ui.origin)
        expect(page.get_by_role("alert")).to_contain_text("with its token")
        page.goto(ui.address())
        expect(page.locator("main")).to_contain_text("raised an alert")
        for view, text in [("Explore", "No request matches"), ("Objects", "Nothing was written")]:
            click(page, "link", view)
            expect(page.locator("main")).to_contain_text(text)
        ui.stop()


def test_the_page_shows_the_conversion_until_the_log_ends(page, tmp_path):
    pipe = tmp_path / "pipe"
    run("mkfifo", pipe)
    with open(pipe, "r+b", buffering=0) as writer, Ui(pipe) as ui:
        writer.write(run(AUDIT_PROC, "filter", INCIDENT).stdout)
        page.goto(ui.address("view=explore"))
        expect(page.locator("main")).to_contain_text(re.compile(r"Converting the logs.*[1-9][\d,]* events so far"))
        writer.close()
        settle(page)
        assert total(page) == counted(INCIDENT)
        ui.stop()


def test_a_caller_shows_what_is_usual_and_what_is_new(page, tmp_path):
    def event(day, verb, resource, subresource=""):
        time = f"2026-03-{day:02}T12:00:00.000000Z"
        return json.dumps({
            "kind": "Event", "level": "Metadata", "auditID": f"{day}-{resource}", "stage": "ResponseComplete",
            "verb": verb, "requestURI": f"/api/v1/namespaces/shop/{resource}/web/{subresource}".rstrip("/"),
            "user": {"username": "alice"}, "sourceIPs": ["192.0.2.7"], "userAgent": "kubectl/v1.34.3",
            "objectRef": {"resource": resource, "subresource": subresource, "namespace": "shop", "name": "web"},
            "responseStatus": {"code": 200}, "requestReceivedTimestamp": time, "stageTimestamp": time}) + "\n"

    log = tmp_path / "weeks.log"
    log.write_text("".join(event(day, "create", "pods", "exec") for day in range(1, 21)) + event(20, "get", "secrets"))
    with Ui(log, "--since=2026-03-18") as ui:
        visit(page, ui, "view=caller&field=user&value=alice")
        verdicts = region(page, "What is new, and what is usual")
        expect(verdicts.locator(".timeline")).to_contain_text(re.compile("Secret.*first time"))
        assert verdicts.locator("td").all_inner_texts() == ["Exec into a pod", "3"]
        expect(page.get_by_role("group", name="Addresses")).to_contain_text("192.0.2.742026-03-18 12:00:00")
        ui.stop()


def test_a_dataset_in_minio_has_every_view_and_new_events_on_a_refresh(page, minio):
    dataset, env = "s3://audit/prod", minio.endpoint
    run(AUDIT_PROC, "convert", INCIDENT, "--output", dataset, env=env)
    with Ui(dataset, env=env) as ui:
        for view in VIEWS:
            visit(page, ui, view)
            assert page.locator(".failed, .empty").count() == 0, view
        visit(page, ui, "view=explore")
        before = total(page)
        run(AUDIT_PROC, "convert", ROOT / "samples/audit.log", "--output", dataset, env=env)
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator(".legend.requests strong")).to_have_text(f"{counted(dataset, env=env):,}")
        assert total(page) > before
        click(page, "link", "Incidents")
        incidents = json_lines(run_shown(region(page, "Incidents, worst first"), env=env))
        assert_lists(page, incidents)
        ui.stop()
