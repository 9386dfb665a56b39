//! Each handover opens a ticket.

use varco::Caller;
use varco::notices::Topic;
use varco::tickets::Cause;
use varco_agent::{Ending, Reply};

use crate::support::refund_agent::{
    RefundAgentFixture, build_refund_reply, record_notices, wait_for_notices,
};
use crate::support::stores::{TestStore, test_on_stores};
use crate::support::*;

test_on_stores!([sqlite, postgres]:
    each_handover_cause_opens_ticket,
);
test_on_stores!([memory, sqlite, postgres]:
    ticket_list_filters_by_tenant_across_pages,
);

async fn each_handover_cause_opens_ticket(store: &TestStore) {
    let (builder, notices) = record_notices(store.create_guard_builder(), &[Topic::Tickets]);
    let config = format_patterns_policy("own", "phrases = ['gratis']")
        + "message = 'No promises.'\n"
        + &format_patterns_policy("words", "phrases = ['poison']");
    let guard = store.load_guard_with(builder, &config).await;
    let replies =
        ["I wonder. [HANDOVER]", "Mail poison to a@b.it", "It is gratis"].map(Reply::text);
    let mut fixture = RefundAgentFixture::new(
        replies.into_iter().chain([build_refund_reply(1), build_refund_reply(2)]),
    );
    fixture.agent = fixture.agent.max_turns(2);
    for (message, expected_cause, expected_reply) in [
        ("Vorrei parlare con un operatore", Cause::Requested, "ho passato la richiesta"),
        ("Why?", Cause::Unsure, "passed it to a colleague"),
        ("Card 4111 1111 1111 1111?", Cause::ReplyBlocked, "passed it to a colleague"),
        ("Price?", Cause::ReplyBlocked, "No promises."),
        ("Refund", Cause::OutOfTurns, "passed it to a colleague"),
        ("Hello?", Cause::ModelsFailed, "passed it to a colleague"),
    ] {
        let ending = fixture.send_message(&guard, message).await.ending;
        assert!(
            matches!(&ending, Ending::HandedOver { cause, ticket: Some(_), reply } if *cause == expected_cause && reply.contains(expected_reply)),
            "{ending:?}"
        );
        store.clock.advance("1ms");
    }
    assert_eq!(wait_for_notices(&notices, 5).await.len(), 5);
    let tickets = store.run_json_command(&["tickets"]);
    let blocked_ticket = &tickets[2];
    assert_eq!(
        [
            &blocked_ticket["question"],
            &blocked_ticket["withheld_reply"],
            &blocked_ticket["reasons"][1],
            &blocked_ticket["later"][0]["question"]
        ],
        ["Card [CARD]?", "Mail poison to [EMAIL]", "words: phrases[0] matched", "Price?"]
    );
    assert_contains(
        &store.project.run(&["tickets"], "").stdout,
        "Reason: model `scripted`: the script has ended",
    );

    for operator in ["bob", "too late"] {
        store.run_json_command(&[
            "tickets",
            "close",
            tickets[0]["id"].as_str().unwrap(),
            "--by",
            operator,
        ]);
    }
    assert_eq!(
        (
            store.run_json_command(&["tickets"]).len(),
            &store.run_json_command(&["tickets", "--closed"])[0]["closed"]["by"]
        ),
        (4, &"bob".into())
    );
    drop(fixture.send_message(&guard, "operator!").await);
    assert_eq!(
        (store.run_json_command(&["tickets"]).len(), wait_for_notices(&notices, 6).await.len()),
        (5, 6)
    );
}

async fn ticket_list_filters_by_tenant_across_pages(store: &TestStore) {
    let guard =
        store.load_guard_with(store.create_guard_builder(), &format_policy("pii", "")).await;
    // More than one page of tickets has the same timestamp.
    let handovers = (0..1100).map(async |index| {
        let tenant = Some(if index % 400 == 0 { "small" } else { "large" }.into());
        let mut interaction = guard.begin(Caller { tenant, ..Caller::user(index.to_string()) });
        interaction.hand_over(Cause::Requested, "Help", None).await.ticket.unwrap()
    });
    let mut handovers = Vec::from_iter(handovers);
    futures_util::future::join_all(handovers.split_off(700)).await;
    store.clock.advance("1s");
    futures_util::future::join_all(handovers).await;
    let tickets = guard.control().tickets();
    let count_tickets =
        async |tenant, limit| tickets.list(false, tenant, limit).await.unwrap().len();
    assert_eq!(
        [
            count_tickets(Some("small"), 9).await,
            count_tickets(None, 2000).await,
            count_tickets(None, 600).await
        ],
        [3, 1100, 600]
    );

    let id = tickets.list(false, None, 1).await.unwrap().remove(0).id;
    let closed = tickets.close(&id, "bob", Some(&"x".repeat(9999))).await.unwrap().unwrap().closed;
    assert_eq!(closed.unwrap().note.unwrap().len(), 4096);
}
