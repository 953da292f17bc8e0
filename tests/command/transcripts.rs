//! The conversations that all three clients have to hold. `tests/transcripts/README.md` has their format.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use livelite::Replica;
use livelite::remote::{Client, Subscription};
use serde_json::{Value as Json, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

type Peer = WebSocketStream<TcpStream>;

#[derive(Default)]
struct Play {
    peer: Option<Peer>,
    live: Option<Subscription>,
    replica: Replica,
    seen: VecDeque<Json>,
    last: HashMap<String, Json>,
    write: Option<JoinHandle<String>>,
}

impl Play {
    async fn next(&mut self) -> Json {
        loop {
            let request: Json = serde_json::from_slice(
                &self.peer.as_mut().unwrap().next().await.unwrap().unwrap().into_data(),
            )
            .unwrap();
            if request["type"] != "unsubscribe" {
                return request;
            }
        }
    }

    async fn send(&mut self, mut message: Json, id: Json) {
        message["id"] = id;
        self.peer.as_mut().unwrap().send(Message::text(message.to_string())).await.unwrap();
        self.watch().await;
    }

    async fn watch(&mut self) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        match self.live.as_mut().map(Subscription::try_recv) {
            Some(Ok(Some(update))) => {
                self.replica.apply(&update).unwrap();
                self.seen
                    .push_back(self.replica.rows().iter().map(|row| row.get::<i64>(0).unwrap()).collect());
            }
            Some(Err(error)) => self.seen.push_back(error.code().as_str().into()),
            _ => {}
        }
    }

    async fn step(&mut self, step: &Json, client: &Client, peers: &mut mpsc::UnboundedReceiver<Peer>) {
        let (kind, value) = step.as_object().unwrap().iter().find(|(name, _)| *name != "to").unwrap();
        match kind.as_str() {
            "subscribe" => self.live = Some(client.subscribe("SELECT ?", [value[0].as_i64()]).unwrap()),
            "rebind" => self.live.as_mut().unwrap().rebind([value[0].as_i64()]).unwrap(),
            "execute" => {
                let (client, text) = (client.clone(), "x".repeat(value.as_u64().unwrap() as usize));
                let write = async move {
                    client
                        .execute("SELECT ?", [text])
                        .await
                        .map_or_else(|error| error.code().to_string(), |_| "done".into())
                };
                self.write = Some(tokio::spawn(write));
            }
            "rows" | "failed" => {
                while self.seen.is_empty() {
                    self.watch().await;
                }
                assert_eq!(self.seen.pop_front().as_ref(), Some(value));
            }
            "outcome" => assert_eq!(*value, self.write.take().unwrap().await.unwrap()),
            "accept" => {
                self.peer = peers.recv().await;
                let (mut hello, id) = (value.clone(), self.next().await["id"].take());
                hello["type"] = json!("hello");
                self.send(hello, id).await;
            }
            "expect" => {
                let request = self.next().await;
                for (name, value) in value.as_object().unwrap() {
                    assert_eq!(
                        &request[name],
                        if value == "as before" { &self.last["execute"][name] } else { value }
                    );
                }
                self.last.insert(request["type"].as_str().unwrap().into(), request);
            }
            "send" => {
                self.send(value.clone(), self.last[step["to"].as_str().unwrap_or("subscribe")]["id"].clone())
                    .await
            }
            "cut" => self.peer = None,
            other => panic!("there is no step {other}"),
        }
    }
}

#[tokio::test]
async fn the_client_holds_each_conversation() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts")).unwrap();
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "jsonl") {
        let (listener, (accepted, mut peers)) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
        let address = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok(peer) = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await {
                _ = accepted.send(peer);
            }
        });
        let (client, mut play) = (Client::connect(&address).await.unwrap(), Play::default());
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            println!("{}: {line}", path.display());
            let step = serde_json::from_str(line).unwrap();
            tokio::time::timeout(Duration::from_secs(30), play.step(&step, &client, &mut peers))
                .await
                .unwrap();
        }
    }
}
