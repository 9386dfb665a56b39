use super::{assert_redacted, assert_unchanged};

#[test]
fn phones_are_redacted() {
    assert_redacted(
        "[PHONE]",
        &[
            "Sono al «+39 333 123 4567» o «+393331234567» o «0039 02 1234 5678».",
            "«333 1234567», «3331234567», «02 12345678», «06/12345678», «020 7946 0958»",
            "«(415) 555-0132», «415.555.0132», «1-800-555-0199 ext. 12» («+1 415 555 0132»)",
            "«+44 (0)20 7946 0958» «+49 30 123456» and «+39 333 1234567» 10 volte",
            "Call me on «555 0132», tel.«5550132», my number is «55501321»",
            "Send the receipt to «212-555-0123», la fattura al «333 1234567» o «335.1234567»",
            "Mi trovi allo «0612345678» / «07911123456», «00393331234567», «+39 333 1234567» $5",
            "On 2026-01-02 «415-555-0132» rang",
        ],
    );
}

#[test]
fn national_forms_are_redacted_beside_their_label() {
    assert_redacted(
        "[PHONE]",
        &[
            "Telefonnummer: «030/1234567», Handy «01711234567», Tel.-Nr. «089 / 123 456-78»",
            "Téléphone : «01.23.45.67.89», portable «0612345678»",
            "Mi teléfono es «612 34 56 78», móvil «612345678»",
            "numer telefonu: «512 345 678», tel. kom. «512-345-678»",
            "Telefoonnummer «06-12345678», bel me op «0612345678»",
            "telemóvel «912345678», mobil «070-123 45 67»",
            "Ruf mich an unter «01711234567»",
            "What is your phone number?\nIt's «55501321»",
        ],
    );
}

#[test]
fn a_list_shares_its_label() {
    assert_redacted("[PHONE]", &["phones: «2125550147», «2125550148»"]);
}

#[test]
fn a_bare_mobile_number_needs_evidence() {
    assert_redacted(
        "[PHONE]",
        &["«3331234567»", "Sono al «3331234567»", "freed 3331234567 in total"],
    );
}

#[test]
fn sizes_and_ids_are_not_phones() {
    assert_unchanged(&[
        "-rw-r--r-- 1 ann ann 3489660928 Mar  5 10:22 disk.img",
        "https://github.com/acme/shop/actions/runs/3312345678",
        "MemTotal: 3456789012 kB",
        "loss 381.0218811",
        "the call took 12345678 ns",
        "last call at 1767349815",
        "text = format(123456789)",
        "47223179-9330-4259-a11c-e1ca37dfa31b",
        "[PHONE_12345678] [CARD_41111111]",
    ]);
}

#[test]
fn number_tables_are_not_phones() {
    assert_unchanged(&[
        "<path d=\"M 100 200 1000 L 333 444 5555\">",
        "ff 06 12 34 56 78 ab",
        "345 678 9012\n346 679 9013",
        "<compat> 0046 0041 0058",
        "12 333 444 5555 67",
        "text 1 2 3 4 5 6 7 8 9",
    ]);
}

#[test]
fn signed_numbers_are_not_phones() {
    assert_unchanged(&[
        "offset +12.3456789012",
        "1.5e+12978188",
        "+1.1.1 (2026-12-08)",
        "+2026-12-08 fix\n+3489660928\n+1 2 3 4 5 6 7 8 9 10",
        "x = +2147483647",
        "1.0+14155550123",
    ]);
}

#[test]
fn invoice_numbers_are_not_phones() {
    assert_unchanged(&[
        "Invoice 212-555-0147",
        "Rechnungsnummer: 0123 456 789",
        "facture n° 01 23 45 67 89",
        "Call us about customer number 0123456789",
    ]);
}

#[test]
fn a_plus_in_a_query_string_is_a_space() {
    assert_redacted(
        "[PHONE]",
        &["To=«%2B44+20+7946+0958»&Body=hi", "phone=«%28212%29+555-0147»&x=1", "total=100+200+300"],
    );
}
