//! Finds passwords that are identified by their position in a statement instead of by a name.

use crate::commands::report_password;
use crate::literals::{Terminator, read_literal};
use crate::scanner::Scanner;
use crate::shapes::Vocabulary;

/// How the password is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PasswordForm {
    /// A string literal. Unquoted text is a variable or prose, and is ignored.
    Quoted,
    /// A quoted or unquoted word.
    Word,
    /// The text up to the `@` before a host.
    BeforeHost,
}

/// Regexes that end where a password starts.
pub const PREFIXES: [(PasswordForm, &str); 18] = {
    use PasswordForm::{BeforeHost, Quoted, Word};
    [
        // SQL
        (Quoted, r#"(?i-u:(?:user [a-z0-9_]+|['"]) identified (?:with [a-z0-9_]+ )?by )"#),
        (Word, r"IDENTIFIED (?:WITH [a-z0-9_]+ )?BY "),
        (Quoted, r"(?i-u:set password for [!-<>-~]+ ?= ?(?:password\()?)"),
        (Quoted, r#"(?i-u:(?:user|role) [a-z0-9_"]+ password )"#),
        (BeforeHost, r"(?:jdbc:oracle:[a-z]+:|sqlplus )[A-Za-z0-9_]+/"),
        // Calls that take a user and a password
        (
            Quoted,
            r#"(?:[Aa]uth ?= ?|[Bb]asic_?[Aa]uth|DigestAuth|NetworkCredential|\.login)\(["'][!#-&(-~]+["'], ?"#,
        ),
        (Quoted, r#"getConnection\([!-~]+, "[!#-~]+", "#),
        // Commands
        (Quoted, r"ConvertTo-SecureString (?:-String )?"),
        (Word, r"htpasswd -[a-zA-Z]*b[a-zA-Z]* (?:[!-,.-~]*[./][!-~]* )?[a-zA-Z0-9_]+ "),
        (Word, r"rabbitmqctl (?:add_user|change_password) [!-~]+ |wifi connect [!-~]+ password "),
        (Word, r"-pass(?:in|out)? pass:|gh secret set [A-Z0-9_]+ (?:-b|--body) "),
        (Word, r" /user:[!-~]+ |:6379> (?:AUTH|auth) (?:default )?"),
        (Word, r"(?:> ?|(?m:^))net user [A-Za-z0-9_.]+ "),
        (Word, r#" (?:-b|--cookie) ["']?[A-Za-z_.]*(?i-u:sess|sid)[A-Za-z_]*="#),
        // Cisco IOS, `.pgpass`, an Azure shared access signature, and a Terraform variable
        (Word, r"(?:password|enable secret) [07] "),
        (Word, r":5432:[A-Za-z0-9_*-]+:[A-Za-z0-9_*-]+:"),
        (Word, r"&s(?:e|p|pr|r|v)=[!-%'-~]*&sig="),
        (
            Quoted,
            r#"variable "[a-z_]*(?:password|secret|token|api_key)" \{[\t\n -|]*? default += "#,
        ),
    ]
};

/// Reports the password at `start`, which follows one of [`PREFIXES`].
pub fn scan_password(
    scanner: &mut Scanner,
    vocabulary: &Vocabulary,
    start: usize,
    form: PasswordForm,
) {
    let Some(mut literal) = read_literal(scanner, start, Terminator::Punctuation) else { return };
    if form == PasswordForm::BeforeHost
        && !literal.is_quoted
        && let Some(length) = scanner.get_text(literal.range.clone()).rfind('@')
    {
        literal.range.end = literal.range.start + length;
    }
    if literal.is_quoted || form != PasswordForm::Quoted {
        report_password(scanner, vocabulary, literal);
    }
}
