//! An informer against a scripted API server, on a paused clock.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::ListParams;
use kube::core::{ListMeta, Status};
use purser_kubernetes_core::{Change, ObjectKey, SyncState};

use super::{Informer, Item, ListWatch};

/// The answers to the calls, in order. Each is some words: `a` is an object, `-a` its delete and
/// `!a` one that cannot be decoded; `>x` is a continue token; a number is an error; `missing` is a
/// kind that is not installed; `hang` never answers, and `open` leaves a watch open.
struct Script<'a> {
    answers: RefCell<VecDeque<&'static str>>,
    log: &'a RefCell<Vec<String>>,
}

impl Script<'_> {
    async fn answer(&self, call: String) -> impl Iterator<Item = &'static str> + use<> {
        self.log.borrow_mut().push(call);
        let answer = self.answers.borrow_mut().pop_front().unwrap_or("open");
        if answer == "hang" { pending().await } else { answer.split_whitespace() }
    }
}

fn item(word: &str) -> kube::Result<Item<()>> {
    if let Ok(code) = word.parse() {
        return Err(kube::Error::Api(Status::failure("", "").with_code(code).boxed()));
    }
    let event_type: &[u8] = if word.starts_with('-') { b"DELETED" } else { b"ADDED" };
    let key = ObjectKey::new("", word.trim_start_matches(['-', '!']));
    let decoded = if word.starts_with('!') { Err(String::new()) } else { Ok(()) };
    Ok(Item::new(event_type, key, "2".into(), || decoded))
}

impl ListWatch for Script<'_> {
    type Object = ();

    fn name(&self) -> &str {
        "script"
    }

    async fn list_page(
        &self,
        paging: ListParams,
        mut on_item: impl FnMut(Item<()>),
    ) -> kube::Result<Option<ListMeta>> {
        let call = if paging.limit.is_some() { "list" } else { "list-whole" };
        let mut page = ListMeta { resource_version: Some("1".into()), ..ListMeta::default() };
        for word in
            self.answer(format!("{call}{}", paging.continue_token.unwrap_or_default())).await
        {
            match word {
                "missing" => return Ok(None),
                _ if word.starts_with('>') => page.continue_ = Some(word.into()),
                _ => on_item(item(word)?),
            }
        }
        Ok(Some(page))
    }

    async fn watch(
        &self,
        version: String,
        _: u32,
    ) -> kube::Result<impl Stream<Item = kube::Result<Item<()>>>> {
        let words = self.answer(format!("watch@{version}")).await;
        Ok(stream::iter(words)
            .then(async |word| if word == "open" { pending().await } else { item(word) }))
    }
}

/// The calls, changes and sync states of the first `seconds`, in order.
async fn run(answers: &[&'static str], seconds: u64) -> String {
    let (informer, log) = (Informer::default(), RefCell::default());
    let script = Script { answers: RefCell::new(answers.iter().copied().collect()), log: &log };
    let on_change = |Change { key, new, .. }| {
        log.borrow_mut().push(format!("{}{key}", if new.is_some() { "+" } else { "-" }));
    };
    let mut states = informer.subscribe();
    let note_states = async {
        while states.changed().await.is_ok() {
            log.borrow_mut().push(match &*states.borrow() {
                SyncState::Stale(error) => format!("[{}]", error.cause.label()),
                state => format!("[{state:?}]"),
            });
        }
    };
    tokio::select! {
        biased;
        never = informer.run(script, |(), _| Some(()), on_change) => match never {},
        () = note_states => {}
        () = tokio::time::sleep(Duration::from_secs(seconds)) => {}
    }
    log.take().join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_where_it_ended_and_a_gap_is_closed_by_a_list() {
    assert_eq!(
        run(&["a b", "c", "410", "a c"], 30).await,
        "list +a +b watch@1 +c [Synced] watch@2 list -b watch@1"
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_halfway_loses_no_delete() {
    assert_eq!(
        run(&["a b", "410", "b >x", "500", "a"], 30).await,
        "list +a +b watch@1 [Synced] list list>x [server_error] list -b watch@1 [Synced]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_token_that_leads_back_gives_way_to_one_whole_list() {
    assert_eq!(
        run(&["a >x", "a >x", "a b"], 30).await,
        "list +a list>x list-whole +b watch@1 [Synced]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_broken_watch_is_reported_at_its_third_failure_and_then_its_recovery() {
    assert_eq!(run(&["", "500", "500"], 30).await, "list watch@1 [Synced] watch@1 watch@1");
    assert_eq!(
        run(&["", "403", "403", "403"], 30).await,
        "list watch@1 [Synced] watch@1 watch@1 [forbidden] watch@1 [Synced]"
    );
}

#[tokio::test(start_paused = true)]
async fn silence_is_reported_at_once() {
    assert_eq!(
        run(&["", "500", "hang", "hang"], 2).await,
        "list watch@1 [Synced] watch@1 [unreachable] watch@1"
    );
    assert_eq!(run(&["", "open", "hang"], 69).await, "list watch@1 [Synced]");
    assert_eq!(run(&["", "open", "hang"], 71).await, "list watch@1 [Synced] [unreachable] watch@1");
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_removed_has_no_objects_until_it_is_back() {
    assert_eq!(
        run(&["a", "404", "missing", "missing", "b"], 30).await,
        "list +a watch@1 [Synced] list -a [NotInstalled] list list +b watch@1 [Synced]"
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_that_cannot_be_decoded_is_absent_and_stalls_nothing() {
    assert_eq!(run(&["!a b c", "!b -c d open"], 30).await, "list +b +c watch@1 -b -c +d [Synced]");
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_at_once_does_not_spin() {
    let watches = run(&[""; 100], 30).await.matches("watch").count();
    assert!((8..20).contains(&watches), "{watches}");
}
