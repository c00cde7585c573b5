//! A page of metrics counts once, and the same however it was saved.

#![no_main]

mod sources;

use purser_stats_core::Source;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let page = String::from_utf8_lossy(input).into_owned();
    let saved = format!("# a comment\n{}\n", page.replace('\n', "\r\n\r\n"));
    for source in [Source::ApiServer, Source::KyvernoScrape] {
        let [clean, saved] = [&page, &saved].map(|page| {
            let (samples, rejected) = sources::read(source, |collector| match source {
                Source::ApiServer => _ = collector.add_api_server(page, Some(1)).unwrap(),
                _ => collector.add_pod("pod", page),
            });
            (samples.points(), rejected, sources::commit_twice(&samples))
        });
        assert!(clean.0 + clean.1 <= page.lines().count() as u64);
        assert_eq!(clean, saved);
    }
});
