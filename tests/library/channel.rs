//! The protocol over a channel of the application's own.

use serde_json::{Value as Json, json};

use crate::support::*;

#[test]
fn requests_are_answered_in_order_and_dropping_the_channel_ends_its_subscriptions() {
    let (db, (sender, messages)) = (chat(), std::sync::mpsc::channel());
    let channel = db.channel(move |message| _ = sender.send(serde_json::from_str::<Json>(&message).unwrap()));
    channel
        .receive(json!({ "type": "subscribe", "id": "s", "sql": "SELECT count(*) FROM users" }).to_string());
    for id in 3..300 {
        let sql = format!("INSERT INTO users VALUES ({id}, 'x')");
        channel.receive(json!({ "type": "execute", "id": id.to_string(), "sql": sql }).to_string());
    }
    channel.receive("not JSON");
    channel.receive(json!({ "type": "query", "id": "q", "sql": "SELECT count(*) FROM users" }).to_string());

    let answers = std::iter::from_fn(|| messages.recv_timeout(PATIENCE).ok()).filter(|it| it["id"] != "s");
    let answers: Vec<Json> = answers.take(299).collect();
    assert!((3..300).zip(&answers).all(|(id, answer)| answer["id"] == id.to_string().as_str()));
    assert_eq!((&answers[297]["code"], &answers[298]["rows"]), (&json!("bad_request"), &json!([[299]])));

    drop(channel);
    eventually("the subscription has ended", || db.manager().metrics().subscriptions == 0);
}
