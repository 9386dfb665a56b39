use super::*;

#[test]
fn finds_string_literals_in_code() {
    assert_redactions(&[
        r#"config["password"] = "⟦ab\"cdefgh⟧""#,
        "password = '⟦two words⟧'",
        r#"{"clientSecret": "⟦abcdefgh⟧"}"#,
        "define('DB_PASSWORD', '⟦hunter22⟧')",
        "define('DB_PASSWORD', '⟦fakehorse⟧');",
        r#"const DB_PASSWORD: &str = "⟦fakehorse⟧";"#,
        r#"password: str = "⟦Fake9xy4Test⟧""#,
        r#"var password string = "⟦Fake9xy4Test⟧""#,
        r#"password := "⟦Fake9xy4Test⟧""#,
        r#"char password[] = "⟦Fake9xy4Test⟧";"#,
        r#"#define WIFI_PASSWORD "⟦fakehorse⟧""#,
        "'password' => '⟦fakehorse⟧',",
        r#"password: Some("⟦Fake9xy4Test⟧".into()),"#,
        "password = b'⟦Fake9xy4Test⟧'",
        "const apiKey =\n  '⟦Fake9xy4Test⟧';",
        r#"dataSource.setPassword("⟦fakehorse⟧");"#,
        r#"os.getenv("DB_PASSWORD", "⟦Fake9xy4Test⟧")"#,
        "process.env.DB_PASSWORD || '⟦Fake9xy4Test⟧'",
        r#"if password == "⟦Fake9xy4Test⟧":"#,
        "auth: { user: 'ann', pass: '⟦fakehorse⟧' }",
        "password: '⟦it''s9mine⟧'",
        r#"{"password": "⟦Fake9pw4Te⟧"#,
    ]);
}

#[test]
fn finds_plain_words_in_configuration() {
    assert_redactions(&[
        "DB_PASSWORD=⟦correcthorse⟧\nDB_USER=ann",
        "db:\n  user: shop\n  password: ⟦fakehorsebattery⟧",
        "POSTGRES_PASSWORD: ⟦lettersonly⟧",
        "      - MYSQL_ROOT_PASSWORD=⟦lettersonly⟧",
        "[client]\npassword = ⟦fakehorsebattery⟧",
        "password: ⟦FakeHorseBattery⟧ # rotated monthly",
        "password: ⟦correct-horse-battery⟧",
        "password: ⟦SuperSecret⟧",
        "{user: ann, password: ⟦fakehorsebattery⟧}",
        "password: ⟦correct horse battery staple⟧\nport: 5432",
        "spring.datasource.password=⟦fakehorse⟧",
        "config/db.yml:12:  password: ⟦fakehorse⟧",
        "    12\t  password: ⟦fakehorse⟧",
        "+  password: ⟦fakehorse⟧",
        "JWT_SECRET=⟦correct-horse⟧",
        "client_secret: ⟦fakehorsebattery⟧",
        "API_TOKEN=⟦lettersonly⟧",
        "JWT_SECRET: ⟦correct-horse⟧",
        "api_key: ⟦shop-1234567890abcdef⟧",
        "PGPASSWORD=⟦fakehorse⟧ psql -h db",
        "Server=db;User Id=ann;Password=⟦fakehorse⟧;Encrypt=true",
        "Driver={ODBC};Uid=ann;Pwd=⟦fakehorse⟧;",
        "host=db user=ann password=⟦fakehorse⟧ dbname=shop",
        "password: ${DB_PASSWORD:-⟦fakehorse⟧}",
    ]);
}

#[test]
fn covers_the_whole_value() {
    assert_redactions(&[
        "password=⟦Xy7&k=9zzzzz⟧",
        "DB_PASSWORD=⟦fake(9horse)Battery⟧",
        "DB_PASSWORD=⟦httpFake9pw⟧",
        "DB_PASSWORD=⟦ab9,cd;ef&gh=ij#kl.⟧",
        r#"DB_PASSWORD=⟦fake'9horse"x⟧"#,
        "DB_PASSWORD=⟦$ecret9Horse⟧",
        "DB_PASSWORD=⟦fake[9]horse⟧",
        "DB_PASSWORD=⟦fake<9horse⟧",
        "DB_PASSWORD=⟦!Fake9pw4⟧",
        "DB_PASSWORD=⟦/fake9Horse⟧",
        "DB_PASSWORD=⟦(Fake9pw4⟧",
        "DB_PASSWORD=⟦fake.horse.battery⟧",
        "password: ⟦fake(9horse)Battery⟧",
        "password: ⟦p@ssw0rd!⟧",
        "password: ⟦Password1⟧",
        "password: ⟦83920174⟧",
    ]);
}

#[test]
fn keeps_what_follows_the_value() {
    assert_redactions(&[
        "https://x.example/?password=⟦hunter⟧&user=ann",
        "[![cov](https://cov.example/badge.svg?token=⟦FAKE0000AB⟧)](https://cov.example/acme/shop)",
        r#"<a href="/x?token=⟦FAKE0000AB⟧">open</a>"#,
        "Set `password=⟦Fake9xy4Test⟧`, then restart.",
        "**Password:** ⟦tr0ub4dor&3⟧",
        "<b>Password:</b> ⟦Fake9xy4Test⟧",
        "Password: **⟦Fake9xy4Test⟧**",
        "Password: ⟦Fake9xy4Test⟧<br>User: ann",
        "User(name=ann, password=⟦Fake9xy4Test⟧, age=3)",
        "{user:ann,password:⟦Fake9xy4Test⟧,port:5432}",
        "password=⟦Fake9xy4Test⟧，谢谢",
    ]);
}

#[test]
fn reads_names_as_words() {
    assert_redactions(&[
        "GITHUB_TOKEN=⟦9fceb02d0ae598e9⟧",
        "SMTP_PASS=⟦fakehorse⟧",
        "LDAP_BIND_PW=⟦fakehorse⟧",
        "DB_PASSWORD_PROD=⟦fakehorse⟧",
        "DB_PASSWORD_2=⟦fakehorse⟧",
        "PASSWORD_ALICE=⟦Fake9xy4Test⟧",
        "dbPasswordStaging: ⟦Fake9xy4Test⟧",
        "ENCRYPTION_KEY=⟦FAKE0000fake1111FAKE2222⟧",
        "AZURE_OPENAI_KEY=⟦FAKE0000fake1111FAKE2222⟧",
        r#"weatherKey = "⟦FAKE0000fake1111FAKE2222⟧""#,
        "https://maps.example/v1?key=⟦FAKE0000fake1111FAKE2222⟧&q=rome",
        "//registry.example/:_authToken=⟦FAKE0000fake1111FAKE2222⟧",
        "user: ann pass: ⟦Fake9xy4Test⟧",
    ]);
}

#[test]
fn finds_passwords_in_sentences() {
    assert_redactions(&[
        "My password is ⟦Hunter2!⟧, thanks",
        "I changed my password to ⟦Hunter2024!⟧",
        "The password for the guest network is ⟦Fake9xy4Test⟧.",
        r#"The password is "⟦sunshine⟧"."#,
        "Log in with password ⟦Fake9xy4Test⟧ please",
        "The password has been reset to ⟦Fake9xy4Test⟧.",
        "Password - ⟦Fake9xy4Test⟧",
        "Password for admin: ⟦Fake9xy4Test⟧",
        "Password:\n⟦Fake9xy4Test⟧",
        "My API key is ⟦FAKE0000fake1111FAKE2222⟧",
    ]);
}

#[test]
fn finds_passwords_in_other_languages() {
    assert_redactions(&[
        "La password del wifi è ⟦Girasole99⟧",
        "La mia password è ⟦Estate2026⟧.",
        "Mein Passwort ist ⟦Fake9xy4Test⟧",
        "Das WLAN-Kennwort lautet ⟦Fake9xy4Test⟧.",
        "Datenbankpasswort: ⟦Fake9xy4Test⟧",
        "Mot de passe : ⟦Fake9xy4Test⟧",
        "Mon mot de passe est « ⟦Fake9xy4Test⟧ »",
        "Mi contraseña es ⟦Fake9xy4Test⟧",
        "CONTRASEÑA: ⟦Fake9xy4Test⟧",
        "La clave de acceso es ⟦Fake9xy4Test⟧",
        "La parola d'ordine è ⟦Fake9xy4Test⟧",
    ]);
}

#[test]
fn replaces_what_pii_has_replaced() {
    assert_redactions(&[
        "password=⟦abc-[PHONE]-def⟧",
        "password=⟦abc[PHONE]⟧",
        "password=⟦[EMAIL]⟧",
        "token=⟦Fake![EMAIL]⟧",
        r#"{"password": "⟦[CARD]⟧"}"#,
        "My password is ⟦[EMAIL_1f2e3d4c]⟧",
    ]);
}
