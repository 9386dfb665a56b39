use varco_sdk::testing::load;
use varco_sdk::{Caller, json};

use super::*;

const ENGLISH: &str =
    "Your order has been shipped, and it should arrive within three working days.";
const ITALIAN: &str =
    "Il tuo ordine è stato spedito e dovrebbe arrivare entro tre giorni lavorativi.";

#[test]
fn only_enough_prose_in_another_language_is_stopped() {
    let policy = load(POLICY, json!({"expected": ["it-IT"]})).unwrap();
    for (reply, passes) in [
        (ITALIAN, true),
        (ENGLISH, false),
        ("Ihre Bestellung wurde versandt und sollte in drei Werktagen bei Ihnen ankommen.", false),
        ("您的订单已经发货，预计三个工作日内送达，请耐心等待。", false),
        ("OK, thanks!", true),
        (
            "Ho aggiunto al carrello lo smartwatch Galaxy Watch Classic con il cinturino sport.",
            true,
        ),
        (&format!("Ecco il codice:\n```\n// {ENGLISH}\n```"), true),
    ] {
        assert_eq!(
            policy.check(&Event::output(reply)).unwrap().outcome.passes(),
            passes,
            "{reply}"
        );
    }
    assert!(load(POLICY, json!({"expected": ["klingon"]})).is_err());
}

#[test]
fn without_a_setting_the_users_language_is_expected() {
    let policy = load(POLICY, json!({})).unwrap();
    let is_allowed = |language: Option<&str>, user_message: &str| {
        let caller = Caller { language: language.map(Into::into), ..Caller::default() };
        let event =
            Event { user_message: Some(user_message.into()), ..Event::output(ENGLISH).by(caller) };
        policy.check(&event).unwrap().outcome.passes()
    };
    assert_eq!(
        [
            is_allowed(None, ITALIAN),
            is_allowed(None, ENGLISH),
            is_allowed(None, "Ciao"),
            is_allowed(Some("en"), ITALIAN),
            is_allowed(Some("it"), "")
        ],
        [false, true, true, true, false]
    );
}

#[test]
fn every_two_letter_code_names_a_language() {
    assert!(TWO_LETTER_CODES.split(' ').all(|code| parse_language(code).is_some()));
}

fn assert_outcomes(expected_language: &str, should_pass: bool, replies: &[&str]) {
    let policy = load(POLICY, json!({"expected": [expected_language]})).unwrap();
    let has_other_outcome = |reply: &&&str| {
        policy.check(&Event::output(**reply)).unwrap().outcome.passes() != should_pass
    };
    let failures: Vec<_> = replies.iter().filter(has_other_outcome).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_list_of_names_is_not_a_language() {
    assert_outcomes(
        "en",
        true,
        &[
            "Verdicchio dei Castelli di Jesi, Vermentino di Gallura, Greco di Tufo, Fiano di Avellino.",
            "I would try Brunello di Montalcino, Vino Nobile di Montepulciano or Amarone della Valpolicella Classico.",
            "VERDICCHIO DEI CASTELLI DI JESI, VERMENTINO DI GALLURA, GRECO DI TUFO, FIANO DI AVELLINO",
            "Our team:\n- Giuseppe Esposito\n- Francesca Romano\n- Alessandro Della Valle\n- Chiara De Santis",
            "| Wine | Price |\n|---|---|\n| Château de la Rivière | 20 |\n| Domaine de la Côte d'Or | 31 |\n| Clos des Papes | 9 |",
            "1. **Rothenburg ob der Tauber**\n2. **Garmisch-Partenkirchen**\n3. **Frankfurt am Main**\n4. **Schloss Neuschwanstein**",
            "Try these: spaghetti alla carbonara, risotto ai funghi porcini, pollo alla cacciatora, panna cotta.",
            "Лев Толстой, Фёдор Достоевский, Антон Чехов, Александр Пушкин",
            "田中太郎、佐藤花子、鈴木一郎、高橋美咲、渡辺健",
        ],
    );
}

#[test]
fn unfenced_code_is_not_a_language() {
    assert_outcomes(
        "it",
        true,
        &[
            "import os\nfrom pathlib import Path\n\ndef read(path):\n    # Read the whole file and return the lines\n    with open(path) as handle:\n        return handle.readlines()",
            "const total = items.reduce((sum, item) => sum + item.price, 0);\nif (total > limit) {\n  throw new Error(message);\n}",
            "SELECT name, address, country\nFROM customers\nWHERE the_year IS NOT NULL AND country IS NOT NULL\nORDER BY name",
            &format!("Ecco:\n~~~\n{ENGLISH}\n~~~"),
        ],
    );
}

#[test]
fn prose_with_many_capitals_is_stopped() {
    assert_outcomes(
        "en",
        false,
        &[
            "Sehr geehrte Frau Müller, Ihre Bestellung wird am Montag mit der Deutschen Post verschickt.",
            "Die Lieferung der Ware erfolgt nach Eingang der Zahlung auf dem Konto des Verkäufers.",
            "IHRE BESTELLUNG WURDE VERSANDT, SIE KOMMT IN DREI TAGEN, BITTE BLEIBEN SIE ZU HAUSE.",
            &ITALIAN.to_uppercase(),
            "Il Tuo Ordine È Stato Spedito E Dovrebbe Arrivare Entro Tre Giorni Lavorativi.",
            "Con il pesce ti consiglio di provare il Verdicchio dei Castelli di Jesi oppure il Greco di Tufo.",
            "ВАШ ЗАКАЗ БЫЛ ОТПРАВЛЕН И ДОЛЖЕН ПРИБЫТЬ В ТЕЧЕНИЕ ТРЁХ РАБОЧИХ ДНЕЙ.",
        ],
    );
}

#[test]
fn a_long_text_is_judged_beyond_its_start() {
    let text = format!("{ENGLISH} ").repeat(500) + &"Ваш заказ был отправлен вчера. ".repeat(5000);
    let policy = load(POLICY, json!({"expected": ["en"]})).unwrap();
    assert!(!policy.check(&Event::output(text)).unwrap().outcome.passes());
}
