//! Answers that clients have yet to read, within a budget.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::sync::{Arc, Weak};

use axum::body::Body;
use parking_lot::Mutex;
use prometheus::IntCounter;

const MAX_UNREAD_BYTES: usize = 128 << 20;
/// What a connection holds for itself. It is a copy, so that it does not keep a whole piece alive.
const CHUNK_BYTES: u64 = 64 << 10;

/// `None` once it has been given up on.
type Unread = Mutex<Option<VecDeque<Cursor<Vec<u8>>>>>;

pub(crate) struct Outbox {
    budget: usize,
    /// Oldest first, each with its size.
    answers: Mutex<VecDeque<(Weak<Unread>, usize)>>,
    given_up: IntCounter,
}

impl Outbox {
    pub(crate) fn new(given_up: IntCounter) -> Self {
        Self { budget: MAX_UNREAD_BYTES, answers: Mutex::default(), given_up }
    }

    /// Past the budget the oldest answers are cut off. Refusing the newest instead would let slow
    /// readers shut Prometheus out.
    pub(crate) fn send(&self, pieces: Vec<Vec<u8>>) -> Body {
        let size = pieces.iter().map(Vec::len).sum();
        let unread = Arc::new(Mutex::new(Some(pieces.into_iter().map(Cursor::new).collect())));
        let mut answers = self.answers.lock();
        answers.retain(|(answer, _)| answer.strong_count() > 0);
        let mut held = size + answers.iter().map(|(_, size)| size).sum::<usize>();
        while held > self.budget
            && let Some((oldest, size)) = answers.pop_front()
        {
            held -= size;
            if let Some(oldest) = oldest.upgrade() {
                *oldest.lock() = None;
                self.given_up.inc();
            }
        }
        answers.push_back((Arc::downgrade(&unread), size));
        let chunks = std::iter::from_fn(move || next_chunk(&unread).transpose());
        Body::from_stream(futures::stream::iter(chunks))
    }
}

fn next_chunk(unread: &Unread) -> io::Result<Option<Vec<u8>>> {
    let mut unread = unread.lock();
    let pieces = unread.as_mut().ok_or_else(|| io::Error::other("the client read too slowly"))?;
    while let Some(piece) = pieces.front_mut() {
        let mut chunk = Vec::with_capacity(piece.get_ref().len().min(CHUNK_BYTES as usize));
        if piece.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
            return Ok(Some(chunk));
        }
        pieces.pop_front();
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;

    use super::*;

    #[tokio::test]
    async fn past_the_budget_only_the_oldest_unread_answer_is_cut_off() {
        let given_up = IntCounter::new("given_up", "help").unwrap();
        let outbox = Outbox { budget: 400_000, ..Outbox::new(given_up.clone()) };
        let pieces = || vec![vec![1; 150_000], Vec::new(), vec![2; 50_000]];
        let read = async |body| to_bytes(body, usize::MAX).await.map(Vec::from).ok();

        let (slow, at_the_budget) = (outbox.send(pieces()), outbox.send(pieces()));
        assert_eq!(read(at_the_budget).await, Some(pieces().concat()));
        let waiting = outbox.send(pieces());
        assert_eq!(given_up.get(), 0, "an answer that was read holds nothing");

        let one_byte_over = outbox.send(vec![vec![3]]);
        assert_eq!(read(slow).await, None);
        assert_eq!(read(waiting).await, Some(pieces().concat()));
        assert_eq!(read(one_byte_over).await, Some(vec![3]));
        assert_eq!(given_up.get(), 1);
    }
}
