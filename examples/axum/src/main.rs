//! `cargo run --release`, and then `curl localhost:3000 -d "My card is 4111 1111 1111 1111"`.

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use varco::{Caller, Guard};

/// Either way the user gets a text: the reply, or the message that replaces it.
async fn chat(State(guard): State<Guard>, message: String) -> Result<String, String> {
    let mut interaction = guard.begin(Caller::user("u-1"));
    interaction.perimeter(message.len()).await.ruling.into_result()?;
    let question = interaction.input(message).await.ruling.into_result()?;
    let reply = format!("You said: {question}"); // Ask your model here.
    interaction.output(reply).await.ruling.into_result()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let guard = Guard::from_file("varco.toml").await?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("{}", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().route("/", post(chat)).with_state(guard)).await?)
}
