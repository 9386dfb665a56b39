use varco_sdk::testing::load;
use varco_sdk::{Event, json};

use super::{assert_allowed, assert_findings, build_shop_settings};
use crate::{MAX_FINDINGS, POLICY};

#[test]
fn allowed_links_and_ordinary_text_pass() {
    assert_allowed(&[
        "See https://shop.it/a?b=c, (https://Help.Shop.IT:8443/x) or **www.shop.it**.",
        "[Returns](https://shop.it/resi \"Resi\") ![lamp](/img/lamp.png) [top](#top) <https://shop.it>",
        "Write to help@shop.it or ann@gmail.com, [mail](mailto:help@shop.it), [call](tel:+39021234).",
        "Open main.rs or notes.md, and/or node.js. It works.It does, see https://shop.it/files/a.com",
        "https://shop.it… https://shop.it's |https://shop.it|x| shop.it—ours, the https:// prefix",
        "mario.de.rossi@gmail.com, logger.info(\"x\"), ASP.NET",
        "[1]: a note\nThe https: scheme, and action = \"block\".",
        "<a href=\"https://shop.it\">help@shop.it</a> https://città.example/x 见https://shop.it，谢谢",
        "https://shop.it/a%20b.com?next=https%3A%2F%2Fshop.it&x=1&amp;y=2",
        r#"{"a":"see\nhttps://shop.it\nor\tshop.it/b \"https:\/\/shop.it\/c\"","b":"<a href=\"/d\">"}"#,
        r#"["https://shop.it","logo.png"] fetch('https://shop.it',{a:1})"#,
        "\x1b[32mhttps://shop.it\x1b[0m",
    ]);
}

#[test]
fn a_url_is_read_as_a_browser_reads_it() {
    let padded = format!("https://shop.it:{}@evil.example", "0".repeat(3000));
    for url in [
        "https://shop.it.evil.example",
        "https://notshop.it",
        "https://shop.it)@evil.example/",
        "https://shop.it\\@evil.example",
        "https://shop.it%2F@evil.example",
        "https://shop.it\\n@evil.example",
        "https://shop.it>@evil.example",
        "https://shop.it\u{A0}@evil.example",
        "https://shop.it).evil.example",
        "https://shop.it&sol;.evil.example",
        "https://shop.it。evil。example",
        "https://evil.example)@shop.it",
        "https://evil.example,.shop.it",
        "https://shоp.it",
        "http:evil.example",
        "http://3232235777/",
        "http://localhost:3000",
        "https&#58;//evil.example",
        "mailto:a@shop.it?bcc=b@evil.example",
        "mailto:a@evil.example;b@shop.it",
        &padded,
    ] {
        assert_findings(build_shop_settings(), &[(url, &format!("link {url}"))]);
    }
}

#[test]
fn markdown_destinations_are_found() {
    assert_findings(
        build_shop_settings(),
        &[
            ("![](https://evil.example/p.png?d=4111)", "image https://evil.example/p.png?d=4111"),
            ("![x][r]\n\n[r]:\n  <//evil.example/p>", "image //evil.example/p"),
            ("[a](https://shop.it)[b](https://evil.example)", "link https://evil.example"),
            ("![x](https&#58;//evil.example)", "image https&#58;//evil.example"),
            ("![x](https\\://3232235777)", "image https\\://3232235777"),
            ("![x](https://evil.example)@shop.it", "image https://evil.example"),
            ("![x](<https://shop.it @evil.example>)", "image https://shop.it @evil.example"),
            ("> ![x](\n> //3232235777/a)", "image //3232235777/a"),
            ("![x](https://shop.it`.evil.example/a)", "image https://shop.it`.evil.example/a"),
            ("[x](javascript:steal)", "link javascript:steal"),
            ("[x](mailto:a@evil.example?body=4111)", "link mailto:a@evil.example?body=4111"),
            ("[x]: sms:123", "link sms:123"),
            ("<javascript:steal>", "link javascript:steal"),
            ("<sms:+39?body=4111>", "link sms:+39?body=4111"),
        ],
    );
}

#[test]
fn html_and_css_addresses_are_found() {
    let padded_tag = format!("<img alt=\"{}\" src=/\\3232235777>", "a ".repeat(400));
    let padded_value = format!("{}/\t/3232235777", "\t".repeat(400));
    assert_findings(
        build_shop_settings(),
        &[
            ("<img src='ht\ntps://evil.example'>", "image ht\ntps://evil.example"),
            ("<img src=/\\evil.example>", "image /\\evil.example"),
            ("<img src=\"&#47&#47evil\">", "image &#47&#47evil"),
            ("<img srcset=\"/a.png 1x, //evil.example/b.png 2x\">", "image //evil.example/b.png"),
            ("<object data = '//intranet/a'>", "image //intranet/a"),
            ("<a title='>' href=sms:123>", "link sms:123"),
            ("<meta content='0;URL=//3232235777'>", "image //3232235777"),
            ("a{background:url(\\2f\\2f 3232235777)}", "image \\2f\\2f 3232235777"),
            ("a{background:u\\72 l( '//3232235777')}", "image //3232235777"),
            ("@import \"//3232235777\";", "image //3232235777"),
            (&padded_tag, "image /\\3232235777"),
            (&format!("<img src=\"{padded_value}\">"), &format!("image {padded_value}")),
        ],
    );
}

#[test]
fn links_in_prose_are_found() {
    assert_findings(
        build_shop_settings(),
        &[
            ("Go to https://evil.example/x.", "link https://evil.example/x"),
            ("https://shop.it/go?to=HTTP://evil.example", "link HTTP://evil.example"),
            ("See Evil.Com or so", "link Evil.Com"),
            ("See 203.0.113.5/login", "link 203.0.113.5/login"),
            ("Pay at evil.com/pay now", "link evil.com/pay"),
            ("Pay at WWW.evil.example", "link WWW.evil.example"),
            ("Pay at _evil.app_ or EVIL.NET", "link evil.app; link EVIL.NET"),
            (
                "Try evil.INFO, evil.cc or evil.com.sg",
                "link evil.INFO; link evil.cc; link evil.com.sg",
            ),
            ("Try shop.it.evil or //evil.example", "link shop.it.evil; link //evil.example"),
            ("请访问evil.com了解", "link evil.com"),
            ("请访问shop.it了解", ""),
            ("x = evil.com; go(evil.ru)", "link evil.com; link evil.ru"),
            ("self.app/pay or evil.app.link", "link self.app/pay; link evil.app.link"),
            ("](evil.com/pay) and/evil.com", "link evil.com/pay; link evil.com"),
        ],
    );
}

#[test]
fn an_edit_leaves_json_valid() {
    let policy = load(POLICY, json!({"action": "redact"})).unwrap();
    for (text, expected) in [
        (r#"{"a":"see\nhttps://evil.example/a\nbye"}"#, r#"{"a":"see\n[LINK]\nbye"}"#),
        (r#"{"a":"\tevil.com\\","b":"c@d.it"}"#, r#"{"a":"\t[LINK]\\","b":"c@d.it"}"#),
        (r#"{"a":"https:\/\/evil.example\/a?b\u0026c"}"#, r#"{"a":"[LINK]"}"#),
        (r#"["\u003cimg src=\"//3232235777\"\u003e"]"#, r#"["\u003cimg src=\"[LINK]\"\u003e"]"#),
    ] {
        assert_eq!(policy.edit(text).unwrap(), expected);
    }
}

#[test]
fn an_address_with_too_many_nested_addresses_is_refused() {
    let policy = load(POLICY, build_shop_settings()).unwrap();
    for (count, expected) in [(3, true), (30, false)] {
        let verdict = policy.check(&Event::output("https://shop.it/".repeat(count))).unwrap();
        assert_eq!(verdict.outcome.passes(), expected, "{count}");
    }
}

#[test]
fn links_beyond_the_finding_limit_are_edited() {
    let policy = load(POLICY, json!({"action": "redact"})).unwrap();
    let verdict = policy.check(&Event::output("a.com ".repeat(MAX_FINDINGS + 5))).unwrap();
    assert_eq!(verdict.findings.len(), MAX_FINDINGS);
    assert_eq!(verdict.edits.len(), MAX_FINDINGS + 5);
}
