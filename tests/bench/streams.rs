//! Measures a reply that is streamed in chunks of four bytes, about the size of a token.

use anyhow::Result;
use varco::{Caller, Guard, Source};

use crate::peers::Peers;
use crate::timing::measure_median_us;

const STOCK_CONFIG: &str = "[[policy]]\nuse = 'pii'\n[[policy]]\nuse = 'secrets'\n\
    [[policy]]\nuse = 'links'\nsettings.action = 'redact'\n";
const DENSE_SENTENCE: &str =
    "Write to ann@corp.com, call +39 333 123 4567 or see https://evil.example/a about that. ";
const CHUNK_BYTES: usize = 4;

pub async fn run_benchmark(peers: &Peers) -> Result<()> {
    println!("\n| Streamed, µs a piece | 2 KB | 20 KB | 200 KB | Mean bytes held back |");
    println!("| --- | --- | --- | --- | --- |");
    let clean_text = peers.list_clean_texts(100_000).concat();
    let dense_text = DENSE_SENTENCE.repeat(3000);
    for (label, config, text) in [
        ("`patterns`", peers.build_config(), &clean_text),
        ("`pii`, `secrets` and `links`", STOCK_CONFIG.into(), &clean_text),
        ("The same, with three findings a sentence", STOCK_CONFIG.into(), &dense_text),
    ] {
        let guard = Guard::builder().load(Source::memory(config)).await?;
        let mut mean_buffered_bytes = 0.0;
        print!("| {label} |");
        for byte_count in [2_000, 20_000, 200_000] {
            let (prefix, _) = text.split_at(text.floor_char_boundary(byte_count));
            let chunks = split_into_chunks(prefix);
            let time_us = measure_median_us(&[()], async |()| {
                mean_buffered_bytes = stream_reply(&guard, &chunks).await;
            });
            print!(" {:.2} |", time_us.await / chunks.len() as f64);
        }
        // Replacements change the length of the text, so the buffered bytes cannot be computed.
        if text.starts_with(DENSE_SENTENCE) {
            println!(" - |");
        } else {
            println!(" {mean_buffered_bytes:.0} |");
        }
    }
    Ok(())
}

fn split_into_chunks(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (chunk, remainder) = text.split_at(text.ceil_char_boundary(CHUNK_BYTES));
        chunks.push(chunk);
        text = remainder;
    }
    chunks
}

/// Returns the mean number of bytes that are buffered after each chunk.
async fn stream_reply(guard: &Guard, chunks: &[&str]) -> f64 {
    let mut interaction = guard.begin(Caller::user("u-1"));
    let mut stream = interaction.begin_reply().await;
    let mut buffered_bytes = 0;
    let mut buffered_sum = 0;
    for chunk in chunks {
        buffered_bytes += chunk.len();
        buffered_bytes -= stream.push(chunk).await.len().min(buffered_bytes);
        buffered_sum += buffered_bytes;
    }
    let remainder = interaction.end_reply(stream).await.ruling.into_result();
    assert!(remainder.is_ok_and(|text| text.len() < 200), "the stream stopped releasing text");
    buffered_sum as f64 / chunks.len() as f64
}
