use super::{assert_redacted, assert_unchanged};
use crate::formats::FORMATS;
use crate::kind::Kind;

#[test]
fn fiscal_codes_are_redacted() {
    assert_redacted(
        "[FISCAL_CODE]",
        &[
            "Sono «RSSMRA85T10A562S», o «rssmra85t10a562s», o «RSS MRA 85T10 A562S».",
            "Con omocodia: «RSSMRA85T10A56NH»",
            "codice fiscale: «RSSMRA85T10A562X»",
        ],
    );
}

#[test]
fn social_security_numbers_are_redacted() {
    assert_redacted(
        "[SSN]",
        &["My tax id is «536-22-8726». SSN «536228726», social security number: «536 22 8726»"],
    );
}

#[test]
fn passports_are_redacted_beside_their_label() {
    assert_redacted(
        "[PASSPORT]",
        &[
            "Passport no. «533380006» expires 2030-01-01",
            "Reisepassnummer: «C01X00T47», passeport n° «12AB34567»",
            "passaporto «YA1234567», pasaporte «PAA123456», paspoortnummer «NX1234567»",
            "my passport, which I lost, is «AB1234567»",
            "{\"passport\": {\"number\": \"«X12345678»\", \"expiry\": \"2030-01-01\"}}",
            "PASSPORT NO «AB 1234567»",
        ],
    );
}

#[test]
fn national_ids_are_redacted_beside_their_label() {
    assert_redacted(
        "[NATIONAL_ID]",
        &[
            "PESEL «44051401359», BSN: «1112.22.333», CNP «1630615123457»",
            "DNI «12345678A», Personalausweisnummer «L01X00T47»",
            "carta d'identità n. «CA12345AB», dowód osobisty «ABA 300000»",
            "numéro de sécurité sociale «295109912611193»",
            "National Insurance number: «QQ 12 34 56 C»",
            "personnummer «880320-0016»",
            "social security number «295109912611193»",
        ],
    );
}

#[test]
fn distinctive_national_ids_need_no_label() {
    assert_redacted(
        "[NATIONAL_ID]",
        &[
            "Soy Ana, «54362315K», y él «X2482300W».",
            "«2 95 10 99 126 111 93»",
            "«AB 12 34 56 C» or «85.07.30-033.28»",
        ],
    );
}

#[test]
fn tax_ids_are_redacted_beside_their_label() {
    assert_redacted(
        "[TAX_ID]",
        &[
            "Steuer-ID «36 574 261 809», Steuernummer «012/345/67890»",
            "NIP «856-734-62-15», nip: «8567346215», NIF «501964843»",
            "numéro fiscal «3023217600053», UTR «19558 39661»",
            "EIN «12-3456789», ITIN «912-90-3456», tax number «020 7946 0958»",
        ],
    );
}

#[test]
fn driving_licences_are_redacted() {
    assert_redacted(
        "[DRIVING_LICENCE]",
        &[
            "driver's license «D123-4567-8901», Führerscheinnummer «B072RRE2I55»",
            "patente n. «U1H68I903B», prawo jazdy nr «12345/06/1465»",
            "It says «MORGA657054SM9IJ».",
        ],
    );
}

#[test]
fn dates_of_birth_are_redacted_beside_their_label() {
    assert_redacted(
        "[DOB]",
        &[
            "DOB: «1990-01-15», date of birth (dd/mm/yyyy): «15/01/1990», D.O.B. «1/2/90»",
            "born on «March 5th, 1990», born in Rome on «5 March 1990», birthDate=«19900115»",
            "nata a Roma il «5 marzo 1990», geboren am «5. März 1990», né le «1er août 1990»",
            "fecha de nacimiento: «5 de marzo de 1990», data urodzenia «05.03.1990»",
            "Ich bin am «12.03.1985» geboren.",
            "{'dob': datetime.date(«1990, 1, 15»)}",
            "\"birthday\": \"«1990-01-15»T00:00:00Z\"",
        ],
    );
}

#[test]
fn codes_without_evidence_are_not_documents() {
    assert_unchanged(&[
        "44051401359 36574261809 AB1234567 54362315A ABA300000",
        "ein 123456700 Teil, nie 12345678, License 2004-2026",
        "passport issued 2020-01-15, passport fee 1234567 EUR, passport@0.7.0",
        "order 54362315K",
        "Read about it in CVE-2021-37701",
        "Released 1990-01-15. Born in 1990. dob: 1990-13-45",
    ]);
}

/// Valid examples from python-stdnum and public documentation, each with a mistyped copy.
#[test]
fn checksums_reject_a_changed_character() {
    let examples = [
        (Kind::NationalId, "L01X00T471", "L01X00T472"),
        (Kind::TaxId, "36574261809", "36574261808"),
        (Kind::NationalId, "253072B07300470", "253072A07300470"),
        (Kind::TaxId, "3023217600053", "3023217600054"),
        (Kind::NationalId, "54362315K", "54362316K"),
        (Kind::NationalId, "X2482300W", "X2482300A"),
        (Kind::NationalId, "44051401359", "44051401358"),
        (Kind::NationalId, "ABA300000", "ABA400000"),
        (Kind::TaxId, "8567346215", "8567346216"),
        (Kind::NationalId, "111222333", "111222334"),
        (Kind::NationalId, "1630615123457", "1630615123458"),
        (Kind::NationalId, "17073003384", "17073003385"),
        (Kind::TaxId, "501964843", "501964844"),
        (Kind::NationalId, "8803200016", "8803200017"),
        (Kind::TaxId, "1955839661", "2955839661"),
    ];
    for (kind, valid, mistyped) in examples {
        let is_accepted =
            |code| FORMATS.iter().any(|format| format.kind == kind && format.accepts(code));
        assert!(is_accepted(valid), "{valid}");
        assert!(!is_accepted(mistyped), "{mistyped}");
    }
}
