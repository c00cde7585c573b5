//! The first few rows of every list.

use std::sync::Arc;

use maud::{Markup, html};

use super::{health, policies, quotas, signers, violations};
use crate::console::page::Page;

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let (health, refused, policies, quotas, signers) = tokio::join!(
        health::cards(&page),
        violations::by_namespace(&page),
        policies::cards(&page),
        quotas::fullest(&page),
        signers::cards(&page)
    );
    html! { (health) (refused) (policies) (quotas) (signers) }
}
