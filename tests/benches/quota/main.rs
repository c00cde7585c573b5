//! quota-sync beside the stock controller: `tests/bench quota [side-by-side] [scale] [race]`.

mod fleet;
#[allow(dead_code)]
#[path = "../../tests/quota/load.rs"]
mod load;
mod race;
mod replay;
mod scale;
mod side_by_side;
#[allow(dead_code)]
#[path = "../../tests/quota/support.rs"]
mod support;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with("--")).collect();
    let known = ["side-by-side", "scale", "race"];
    assert!(parts.iter().all(|it| known.contains(&it.as_str())), "the parts are {known:?}");
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    if wanted("side-by-side") {
        side_by_side::run().await;
    }
    if wanted("scale") {
        scale::run().await;
    }
    if wanted("race") {
        race::run().await;
    }
}
