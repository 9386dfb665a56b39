use super::*;

#[test]
fn keeps_the_user_and_the_host() {
    assert_redactions(&[
        "postgres://ann:⟦p@ss:word⟧@db.example/shop",
        "smtp://me@example.com:⟦Hunter2024⟧@smtp.example",
        "redis://:⟦abc⟧@localhost",
        "amqp://ann:⟦Fake!9pw4Test⟧@mq.shop.example/",
        "DATABASE_URL=postgres://ann:⟦Fake$9pw⟧@db.shop.example:5432/shop",
        "mongodb+srv://ann:⟦Fake/9?p#w⟧@db.shop.example/shop",
        "mysql://ann:⟦Fake%409%2Fp%20w⟧@db/shop",
        "https://ann:⟦fakehorse⟧@registry.example/@scope/package",
        r#"["redis://ann:⟦fakehorse⟧@a.example","redis://bob:⟦fakepony⟧@b.example"]"#,
        "ann:⟦Fake9xy4Test⟧@tcp(db:3306)/shop",
    ]);
}

#[test]
fn finds_a_token_in_the_position_of_the_user() {
    assert_redactions(&[
        "https://⟦FAKE0000fake1111FAKE2222⟧@git.example/shop.git",
        "https://⟦FAKE0000fake1111FAKE2222⟧:x-oauth-basic@git.example/shop.git",
    ]);
}

#[test]
fn finds_a_password_whose_end_pii_has_replaced() {
    assert_redactions(&[
        "amqp://ann:⟦Fake![EMAIL]⟧/",
        "postgres://ann:⟦[PHONE]⟧@db.example",
        "postgres://[EMAIL]:⟦Fake9pw⟧@db.example",
    ]);
}

#[test]
fn ignores_urls_without_a_password() {
    assert_redactions(&[
        "https://x.example:8080/a@b https://x.example:8080?to=a@b.example",
        "postgres://user:password@localhost",
        "postgres://shop:shop@db/shop",
        "postgres://ann:${DB_PASSWORD}@db/shop",
        r#"dsn = "postgres://%s:%s@%s/shop" % (user, pw, host)"#,
        r#"f"postgres://{user}:{password}@{host}""#,
        "ssh://git@git.example:acme/shop.git",
        "http://[::1]:8080/a@b",
        r#"{"url":"http://host:port","to":"ann@shop.example"}"#,
    ]);
}
