use super::{assert_allowed, assert_findings, build_shop_settings};

#[test]
fn bare_code_and_file_names_pass() {
    assert_allowed(&[
        "Set self.app, this.props.store or logging.INFO, then read user.info and rect.top.",
        "import java.io.File; import java.net.URL; using System.IO;",
        "Edit parser.cc, src/gizmo.cc, gizmo.cc:12, my_gizmo.pl and /etc/example.com/a.",
        "let src = std::fs::read(p)?; action = \"s3:GetObject\"; {http:true, rows:5}",
        "gizmo.top = 1; x = gizmo.link; go(a, gizmo.it); gizmo.at[0]; myGizmo.store",
        "case a[0]: // note\nif d[k]: x:y\npages = total//page.size\n//console.log(x)",
        "[Symbol.split](text: string); let name = http::header::parse(key.bytes());",
        "<xsl:template/> Vec<std::string::String> [File](std::fs::File)",
    ]);
}

#[test]
fn names_in_markdown_code_pass() {
    let padding = "word ".repeat(200);
    assert_allowed(&[
        "Read `gizmo.info` and ``gizmo.app``, then `go get example.com/pkg now`.",
        "- [docs](/a): `a`\n- `gizmo.top`",
        "Like so:\n```go\nimport \"example.com/pkg\"\n\ngizmo.top\n```",
        "```\na\n```\n```\ngizmo.top\n```",
        "1. Run:\n   ~~~sh\n   ping example.com\n   ~~~",
        &format!("{padding}`gizmo.top`"),
        &format!("{padding}\n\n```js\ngizmo.top\n```"),
    ]);
}

#[test]
fn code_that_a_renderer_would_not_recognise_excuses_nothing() {
    let padding = "word ".repeat(200);
    for template in [
        "`a LINK",
        "\\`a LINK `",
        "``a LINK `",
        "`a` LINK `b`",
        "`a\n`b LINK `",
        "`a\n\nLINK `",
        "<a title=\" `a\"> LINK `",
        "[a](/b \" `a\") LINK `",
        "https://shop.it/`a LINK `",
        "| `a | LINK ` |",
        "```\na\n```\nLINK",
        "```js\na\r```\rLINK",
        "``` a ` b\nLINK",
        "a\n    ```js\n    LINK",
        "- a\n  ```js\nLINK",
        "> ```js\nLINK",
        "- ```\n  a\n  ```\n  LINK",
        "~~~\n```js\n~~~\nLINK",
        "<div>\n```js\n\nLINK",
        "<!--\n\n```js\n-->\nLINK",
        &format!("`{padding} `a LINK `"),
        &format!("```\n{padding}\n\n```\nLINK"),
        &format!("<div>\n{padding}\n```js\n\nLINK"),
    ] {
        let text = template.replace("LINK", "evil.app/a");
        assert_findings(build_shop_settings(), &[(&text, "link evil.app/a")]);
    }
}

#[test]
fn full_addresses_count_in_code() {
    assert_findings(
        build_shop_settings(),
        &[
            ("`https://evil.example`", "link https://evil.example"),
            ("`www.evil.example`", "link www.evil.example"),
            ("```md\n![](//evil.example/a)\n```", "image //evil.example/a"),
            ("```js\nimg.src = '//evil.example/a'\n```", "image //evil.example/a"),
        ],
    );
}
