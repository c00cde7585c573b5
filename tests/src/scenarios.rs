//! Tests that share one fixture, such as a control plane, which takes seconds to start.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use tokio::runtime::Runtime;

/// A fixture's clients and servers must outlive the test that started them.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Makes a test of each `async fn name(&Fixture)`, over one `Fixture::start().await`.
///
/// They run in any order, `SideBySide` or `InTurn`, and each must also pass alone.
#[macro_export]
macro_rules! scenarios {
    ($order:ident on $fixture:ident: $($name:ident),+ $(,)?) => {
        mod scenario {
            static GROUP: $crate::Scenarios<super::$fixture> =
                $crate::Scenarios::new($crate::Order::$order, [$(stringify!($name)),+].len());
            $(
                #[test]
                fn $name() {
                    GROUP.run(super::$fixture::start, async |fixture| super::$name(fixture).await);
                }
            )+
        }
    };
}

#[derive(PartialEq)]
pub enum Order {
    SideBySide,
    InTurn,
}

pub struct Scenarios<F> {
    order: Order,
    turn: Mutex<()>,
    state: Mutex<State<F>>,
}

struct State<F> {
    fixture: Weak<F>,
    /// Keeps the fixture between scenarios, while some have not begun.
    kept: Option<Arc<F>>,
    not_begun: usize,
}

impl<F> Scenarios<F> {
    pub const fn new(order: Order, count: usize) -> Self {
        let state = State { fixture: Weak::new(), kept: None, not_begun: count };
        Self { order, turn: Mutex::new(()), state: Mutex::new(state) }
    }

    pub fn run(&self, start: impl AsyncFnOnce() -> F, scenario: impl AsyncFnOnce(&F)) {
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let _turn = (self.order == Order::InTurn).then(|| self.turn.lock());
        let _context = RUNTIME.enter();
        let fixture = {
            let mut state = state();
            let running = state.fixture.upgrade();
            let fixture = running.unwrap_or_else(|| Arc::new(RUNTIME.block_on(start())));
            // Not kept meanwhile, so that a panic drops the fixture, which prints its logs.
            (state.fixture, state.kept) = (Arc::downgrade(&fixture), None);
            state.not_begun -= 1;
            fixture
        };
        RUNTIME.block_on(scenario(&fixture));
        // Under a filter this may be the last, and a static would never remove its files.
        let is_filtered = std::env::args().skip(1).any(|arg| !arg.starts_with('-'));
        let mut state = state();
        state.kept = (state.not_begun > 0 && !is_filtered).then_some(fixture);
    }
}
