use super::*;

#[test]
fn ignores_expressions() {
    assert_redactions(&[
        r#"password = read_line(); password = user_input; secret=config.secret; api_key = os.environ["KEY"]"#,
        "conn = connect(host=host, user=user, password=password_hash)",
        "Session(aws_secret_access_key=secret_key, aws_session_token=session_token)",
        "token = base64.b64encode(raw).decode()",
        "token = b64encode(raw)",
        "let token = *self.peek();",
        "login(user, password=DEFAULT_PASSWORD)",
        "    password=password1,",
        "password = var.db_password_v2",
        r#"$password = $_POST["password"];"#,
        "self.password = entered",
        r#"PASSWORD=os.getenv("DB_PASSWORD")"#,
        "TOKEN=$(cat /run/secrets/token)",
        "secret = sha256_hex(seed_2024)",
        "token = lexer->next_token2;",
        "password := flags.Password",
        "api_key = settings.oauth2_key_v12",
        "password = await prompt2();",
        "const SERVER: Token = Token(0);",
        "        splitpasswd = urllib.parse._splitpasswd",
        "if(r.password=null,t.at(-1)!=r.check)throw Error(e)",
        "case 4:this.#t.password=this.#c();break;case 5:",
        r#"{accessToken:"session"===mode?e:t}"#,
        r#"parse_token("user+1:a+b22")"#,
    ]);
}

#[test]
fn ignores_types() {
    assert_redactions(&[
        "    self, private_key: MLDSA44Ed25519PrivateKey, out: List",
        "#define xmlSecAppKeyPkcs12Load xmlSecOpenSSLAppPkcs12Load",
        "PrivateKey* xmlSecKeyDataGetPrivKey (void);",
        r#"{"AWS::Config::Authorization": "af318b77aaceeeaa", "AWS::Gateway::ApiKey": "48205d4ffd7feba3"}"#,
        "pub struct Creds { pub private_key: Ed25519KeyPair }",
        "    password: SecretStr",
        "    password: Optional[str] = None",
        "    pub password: Zeroizing<String>,",
        "    secret: [u8; 32],",
        "    token: proc_macro2::TokenStream,",
        "    password: string;",
        "const DB_PASSWORD: Handle2048 = 3;",
    ]);
}

#[test]
fn ignores_strings_that_end_with_a_name() {
    assert_redactions(&[
        r#"password = input("Password: ")"#,
        r#"url = "?password=" + password + "&user=" + user"#,
        r#"print("token: ", token, "done")"#,
        r#"type={hidden ? "password" : "textarea"}"#,
        r#"["password", "username"]"#,
    ]);
}

#[test]
fn ignores_variables_and_templates() {
    assert_redactions(&[
        "password=${DB_PASSWORD} api_key: <your key> PASSWORD=******** password=$DB_PASS",
        r#"password: "{{ vault_db_password }}""#,
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "password: <%= ENV['DB_PASSWORD'] %>",
        "set PASSWORD=%DB_PASSWORD%",
        r#"password = "%(password)s""#,
        "password: !secret db_password",
        "password: *database",
        "UPDATE users SET password = :password2",
    ]);
}

#[test]
fn ignores_placeholders() {
    assert_redactions(&[
        "secret=[SECRET]",
        "[SECRET]: build2024",
        "| [SECRET] | build2024 |",
        "password=[SECRET_1f2e3d4c]",
        r#"password: "[REDACTED]""#,
        "API_KEY=your-api-key-here",
        "API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
        r#"api_key = "sk-...""#,
        "_authToken=MYTOKEN1",
        "docker login -p <token-1> registry.example",
        r#"password = "changeme""#,
        "AWS Secret Access Key: MYSECRETKEY",
    ]);
}

#[test]
fn ignores_defaults_and_repeated_names() {
    assert_redactions(&[
        "POSTGRES_PASSWORD: postgres",
        "FORGEJO_PASSWORD=forgejo",
        r#"PASSWORD = "db_password""#,
        r#"API_KEY = "OPENAI_API_KEY""#,
        "Client(api_key=api_key)",
    ]);
}

#[test]
fn ignores_prose() {
    assert_redactions(&[
        "I forgot my password. The password is incorrect! Password: required. La password è sbagliata",
        "The token is base64-encoded before it is sent.",
        "The password is SHA-256 hashed.",
        "The password is 12-character minimum.",
        r#"SyntaxError: Unexpected token: "function""#,
        "Victoria's Secret: 20%-off this week",
        "Send the password to ann@shop.example",
        "a password to remember",
        "Password: at least eight characters",
        "Boarding pass: AZ1234",
        "password: the password of the account",
        "Fix password CVE-2019-12345",
        "--- PASS: TestLogin2024 (0.01s)",
        "A risk-assessment-questionnaire-template",
    ]);
}

#[test]
fn ignores_user_interface_strings() {
    assert_redactions(&[
        r#"{"password": "Enter your password"}"#,
        r#"{"password": "Mot de passe"}"#,
        r#"{"password": "Wachtwoord"}"#,
        r#"{"password": "Пароль"}"#,
        r#"{"confirmPassword": "Repeat it"}"#,
        r#"{"password": "auth.fields.password"}"#,
    ]);
}

#[test]
fn ignores_tokens_that_are_not_credentials() {
    assert_redactions(&[
        "next_page_token=abc123def",
        r#"{"LockToken": "0000fa4e-0000-4000-8000-0000fa4e0000"}"#,
        r#"{"pagination_token": "0000fa4e0000"}"#,
        r#"{"NextToken": "FAKE0000fake1111FAKE2222"}"#,
        r#"{"ClientToken": "0000fa4e-0000-4000-8000-0000fa4e0000"}"#,
        "Idempotency-Key: FAKE0000fake1111FAKE2222",
        r#"{token: "constant.numeric.x86"}"#,
        r#"{"eos_token": "<|endoftext|>"}"#,
    ]);
}

#[test]
fn ignores_names_of_things() {
    assert_redactions(&[
        "password_file=db-prod-2024",
        "secret_name: shop-db-2024",
        r#"token_url = "oauth2/v2024/token""#,
        "max_tokens=128000",
        r#"api_key_env = "SHOP_KEY_2024""#,
        "password_hash: 9fceb02d0ae598e9",
        r#"public_key = "FAKE0000fake1111FAKE2222""#,
        "secret: shop-tls",
        "arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop-db-a1b2c3",
        "PWD=/home/ann OLDPWD=/home/Ann/Projects/shop",
    ]);
}

#[test]
fn ignores_random_strings_without_a_name() {
    assert_redactions(&[
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, id 550e8400-e29b-41d4-a716-446655440000",
        r#"{"key": "9fceb02d0ae598e95dc970b74767f193"}"#,
    ]);
}
