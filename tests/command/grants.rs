//! Queries that the application's back end has signed.

use serde_json::{Value as Json, json};

use crate::process::*;
use crate::support::*;
use crate::tokens::*;

fn grant(mut claims: Json) -> String {
    let usual = json!({ "sql": ROOM, "params": [2] });
    usual
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| _ = claims.as_object_mut().unwrap().entry(name).or_insert(value.clone()));
    sign(GRANTS, claims)
}

#[test]
fn forged_expired_altered_and_other_users_grants_are_refused() {
    let served = Served::with(CHAT, &(jwt_section() + &grants_section(GRANTS)));
    let (open, anns, now) =
        (grant(json!({})), grant(json!({ "sub": "ann" })), jsonwebtoken::get_current_timestamp());
    let part = |token: &str, at| token.split('.').nth(at).unwrap().to_owned();
    let altered = [part(&open, 0), part(&grant(json!({ "params": [1] })), 1), part(&open, 2)].join(".");
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", part(&open, 1));
    let (nobody, ann, bo) = (String::new(), user("ann"), user("bo"));
    for (at, (token, grant, status)) in [
        (&nobody, &open, 200),
        (&bo, &open, 200),
        (&ann, &anns, 200),
        (&bo, &anns, 403),
        (&nobody, &anns, 401),
        (&nobody, &sign(USERS, json!({ "sql": "SELECT 1" })), 401),
        (&nobody, &grant(json!({ "exp": now - 1 })), 401),
        (&nobody, &grant(json!({ "exp": null })), 401),
        (&nobody, &altered, 401),
        (&nobody, &unsigned, 401),
        (&ann, &ann, 401),
        (&anns, &anns, 401),
        (&nobody, &grant(json!({ "sql": "DELETE FROM users RETURNING ?" })), 400),
    ]
    .into_iter()
    .enumerate()
    {
        let (got, answer) = served.post("query", token, json!({ "grant": grant }));
        assert_eq!(
            (got, answer["rows"] == json!([[3, "c"]])),
            (status, status == 200),
            "case {at}: {answer}"
        );
    }
    assert_eq!(served.post("query", "", json!({ "grant": open, "params": [1] })).0, 403);
    assert_eq!(served.post("execute", &ann, json!({ "grant": open })).0, 403);
}

#[test]
fn under_one_secret_a_grant_and_a_token_still_do_not_pass_as_each_other() {
    let served =
        Served::with(CHAT, &(jwt_section() + &grants_section(USERS) + "[queries]\nme = 'SELECT :jwt_sub'"));
    let grant = sign(USERS, json!({ "sql": "SELECT 1", "sub": "ann" }));
    assert_eq!(served.post("query", &user("ann"), json!({ "grant": grant })).0, 200);
    assert_eq!(served.post("query", &grant, json!({ "name": "me" })).0, 401);
    assert_eq!(served.post("query", &user("ann"), json!({ "grant": user("ann") })).0, 401);
}

#[test]
fn without_a_token_only_the_grant_works_and_only_until_it_expires() {
    let served = Served::with(CHAT, &(grants_section(GRANTS) + "[queries]\nall = 'SELECT * FROM users'"));
    let mut socket = served.socket("");
    for request in [
        json!({ "type": "query", "id": "x", "sql": "SELECT 1" }),
        json!({ "type": "subscribe", "id": "x", "name": "all" }),
        json!({ "type": "subscribe", "id": "x", "grant": grant(json!({})), "filter": "1" }),
        json!({ "type": "execute", "id": "x", "sql": "DELETE FROM users" }),
        json!({ "type": "changes", "id": "x" }),
    ] {
        assert_eq!(socket.ask(request)["code"], "unauthorized");
    }
    assert_eq!(
        ["GET /metrics", "GET /v1/subscriptions"].map(|route| http(&served.address, route, "").0),
        [401, 401]
    );

    assert_eq!(
        socket.ask(json!({ "type": "subscribe", "id": "long", "grant": grant(json!({})) }))["rows"],
        json!([[3, "c"]])
    );
    assert_eq!(socket.ask(json!({ "type": "rebind", "id": "long", "params": [1] }))["code"], "forbidden");
    assert_eq!(socket.next()["rows"], json!([[3, "c"]]));
    let short = grant(json!({ "exp": jsonwebtoken::get_current_timestamp() + 3 }));
    assert_eq!(socket.ask(json!({ "type": "subscribe", "id": "short", "grant": short }))["type"], "snapshot");
    let end = socket.next();
    assert_eq!(
        [&end["id"], &end["code"], &end["final"]],
        [&json!("short"), &json!("unauthorized"), &json!(true)]
    );
    served.file.outside("DELETE FROM messages");
    assert_eq!(socket.next()["id"], "long");
}
