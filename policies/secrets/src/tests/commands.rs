use super::*;

#[test]
fn finds_passwords_in_options() {
    assert_redactions(&[
        "curl -u ann:⟦Fake9xy4Test⟧ https://api.shop.example/v1",
        "curl -s \\\n  --user 'ann:⟦fake horse9⟧' https://api.shop.example",
        "curl -u ⟦FAKE0000fake1111FAKE2222⟧: https://api.shop.example",
        "mysql -h db -u shop -p⟦Fake9xy4Test⟧ orders",
        "/usr/bin/mysqldump -uroot -p'⟦fakehorse⟧' shop",
        "mysql --password ⟦Hunter22⟧ db",
        "wget --password=⟦fakehorse⟧ ftp://files.example",
        "docker login -u ann -p ⟦Fake9xy4Test⟧ registry.shop.example",
        "sshpass -p ⟦fakehorse⟧ ssh ann@host",
        "redis-cli -h cache -a ⟦fakehorse⟧ ping",
        r#"sqlcmd -S db -U sa -P "⟦Fake9xy4Test⟧""#,
        "ldapsearch -x -w ⟦Fake9xy4Test⟧ -b dc=shop",
        "smbclient //files/share -U ann%⟦Fake9xy4Test⟧",
        r#"args: ["--password", "⟦Fake9xy4Test⟧"]"#,
        r#"curl -b "session=⟦FAKE0000fake1111⟧" https://shop.example"#,
        "keytool -list -storepass ⟦fakehorse⟧",
        "openssl rsa -passin pass:⟦Fake9xy4Test⟧",
    ]);
}

#[test]
fn finds_positional_passwords() {
    assert_redactions(&[
        "machine git.shop.example login ann password ⟦fakehorse⟧",
        "machine git.shop.example\n  login ann\n  password ⟦fakehorse⟧",
        "ENV DB_PASSWORD ⟦fakehorse⟧",
        "aws configure set aws_secret_access_key ⟦FAKEfake0000FAKEfake1111FAKEfakeFake9xy4Test⟧",
        "requirepass ⟦fakehorse⟧",
        r#"echo "⟦Fake9xy4Test⟧" | docker login -u ann --password-stdin"#,
        "echo 'ann:⟦fakehorse⟧' | chpasswd",
        "htpasswd -cb .htpasswd ann ⟦Fake9xy4Test⟧",
        "rabbitmqctl add_user ann ⟦Fake9xy4Test⟧",
        r#"requests.get(url, auth=("ann", "⟦Fake9xy4Test⟧"))"#,
        "net user ann ⟦Fake9xy4Test⟧ /add",
        "net use Z: share /user:ann ⟦Fake9xy4Test⟧",
        "nmcli dev wifi connect Office password ⟦fakehorse⟧",
        "openssl pkcs12 -export -passout pass:⟦fakehorse⟧",
        "127.0.0.1:6379> AUTH ⟦Fake9xy4Test⟧",
        "username admin password 0 ⟦Fake9xy4Test⟧",
        "db.shop.example:5432:shop:ann:⟦Fake9xy4Test⟧",
        "jdbc:oracle:thin:shop/⟦Fake9xy4Test⟧@db:1521:orcl",
        r#"DriverManager.getConnection(url, "ann", "⟦fakehorse⟧");"#,
        r#"ConvertTo-SecureString "⟦fakehorse⟧" -AsPlainText"#,
        "https://files.example/b?sv=2022-11-02&sp=r&sig=⟦FAKE0000fake1111%3D⟧&se=2026",
        "variable \"db_password\" {\n  type    = string\n  default = \"⟦fakehorse⟧\"\n}",
    ]);
}

#[test]
fn finds_the_password_column_of_an_insert() {
    assert_redactions(&[
        "INSERT INTO users (name, note, password) VALUES ('o''neil', '', '⟦fakehorse⟧'),\n (lower('A,B'), NULL, '⟦Fake9xy4Test⟧');",
        "insert into `users` (`password`, `city`) values ('⟦Fake9xy4Test⟧', 'palermo');",
        "INSERT INTO users (name, password) VALUES ($1, $2)",
    ]);
}

#[test]
fn finds_passwords_in_sql() {
    assert_redactions(&[
        "SET PASSWORD FOR 'ann'@'%' = '⟦fakehorse⟧';",
        "ALTER ROLE shop WITH PASSWORD '⟦Fake9xy4Test⟧';",
        "create user shop with encrypted password '⟦fakehorse⟧';",
        "CREATE USER 'shop'@'%' IDENTIFIED BY '⟦fakehorse⟧';",
        "alter user 'shop' identified with caching_sha2_password by '⟦fakehorse⟧';",
        "alter user ann password '⟦fakehorse⟧';",
        "CREATE USER shop IDENTIFIED BY ⟦Fake9xy4Test⟧;",
    ]);
}

#[test]
fn ignores_options_with_other_meanings() {
    assert_redactions(&[
        "mkdir -p build2/output64",
        "mysql -u shop -p orders2024",
        "docker run --name mysql -p3306:3306 mysql",
        "docker login registry.example && docker run -p 18080:80 shop",
        "docker run -u 1000:1000 shop",
        r#"curl -u "$USER:$PASSWORD" https://api.shop.example"#,
        "curl -u username:password https://api.shop.example",
        "mysql -p$MYSQL_PASSWORD shop",
        "  --password PASSWORD   Password to use",
        "Pass --api-key separately, or use the --password option.",
        r#"The format is identified by "algorithm"."#,
    ]);
}
