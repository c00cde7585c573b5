//! Answers that clients have yet to read, within a budget.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};

use axum::body::Body;
use bytes::Bytes;
use parking_lot::Mutex;
use prometheus::IntCounter;

const MAX_UNREAD_BYTES: usize = 128 << 20;
/// What a connection holds for itself. It is a copy, so that it does not keep a whole piece alive.
const CHUNK_BYTES: usize = 64 << 10;

/// One answer, however many clients read it. `None` once it has been given up on.
pub(crate) struct Unread(Mutex<Option<Vec<Bytes>>>);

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
    pub(crate) fn hold(&self, pieces: Vec<Bytes>) -> Arc<Unread> {
        let size = pieces.iter().map(Bytes::len).sum();
        let unread = Arc::new(Unread(Mutex::new(Some(pieces))));
        let mut answers = self.answers.lock();
        answers.retain(|(answer, _)| answer.strong_count() > 0);
        let mut held = size + answers.iter().map(|(_, size)| size).sum::<usize>();
        while held > self.budget
            && let Some((oldest, size)) = answers.pop_front()
        {
            held -= size;
            if let Some(oldest) = oldest.upgrade() {
                *oldest.0.lock() = None;
                self.given_up.inc();
            }
        }
        answers.push_back((Arc::downgrade(&unread), size));
        unread
    }
}

impl Unread {
    pub(crate) fn read(self: Arc<Self>) -> Body {
        let mut position = (0, 0);
        let chunks = std::iter::from_fn(move || self.next_chunk(&mut position).transpose());
        Body::from_stream(futures::stream::iter(chunks))
    }

    fn next_chunk(&self, (index, offset): &mut (usize, usize)) -> io::Result<Option<Vec<u8>>> {
        let pieces = self.0.lock();
        let pieces =
            pieces.as_ref().ok_or_else(|| io::Error::other("the client read too slowly"))?;
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while let Some(piece) = pieces.get(*index).filter(|_| chunk.len() < CHUNK_BYTES) {
            let end = piece.len().min(*offset + CHUNK_BYTES - chunk.len());
            chunk.extend(&piece[*offset..end]);
            (*index, *offset) = if end == piece.len() { (*index + 1, 0) } else { (*index, end) };
        }
        Ok(Some(chunk).filter(|it| !it.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;

    use super::*;

    #[tokio::test]
    async fn an_answer_with_many_readers_is_held_once() {
        let outbox =
            Outbox { budget: 10, ..Outbox::new(IntCounter::new("given_up", "help").unwrap()) };
        let answer = outbox.hold(vec!["eight by".into()]);
        for body in [answer.clone().read(), answer.read()] {
            assert_eq!(to_bytes(body, 10).await.unwrap(), "eight by");
        }
    }

    #[tokio::test]
    async fn past_the_budget_only_the_oldest_unread_answer_is_cut_off() {
        let given_up = IntCounter::new("given_up", "help").unwrap();
        let outbox = Outbox { budget: 400_000, ..Outbox::new(given_up.clone()) };
        let pieces = || vec![vec![1; 150_000], Vec::new(), vec![2; 50_000]];
        let hold =
            |pieces: Vec<Vec<u8>>| outbox.hold(pieces.into_iter().map(Bytes::from).collect());
        let send = |pieces| hold(pieces).read();
        let read = async |body| to_bytes(body, usize::MAX).await.map(Vec::from).ok();

        let (slow, at_the_budget) = (send(pieces()), send(pieces()));
        assert_eq!(read(at_the_budget).await, Some(pieces().concat()));
        let waiting = send(pieces());
        assert_eq!(given_up.get(), 0, "an answer that was read holds nothing");

        let one_byte_over = send(vec![vec![3]]);
        assert_eq!(read(slow).await, None);
        assert_eq!(read(waiting).await, Some(pieces().concat()));
        assert_eq!(read(one_byte_over).await, Some(vec![3]));
        assert_eq!(given_up.get(), 1);
    }
}
