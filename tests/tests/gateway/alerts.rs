use purser_tests::{checkout, run, tool};

#[tokio::test]
async fn every_alert_has_a_remedy_a_runbook_and_a_test_that_passes() {
    let [rules, tests] =
        ["alerts.yml", "alerts_test.yml"].map(|name| checkout("deploy/prometheus").join(name));
    run(tool("promtool"), &["check", "rules", rules.to_str().unwrap()], "").await.success();
    run(tool("promtool"), &["test", "rules", tests.to_str().unwrap()], "").await.success();

    let [rules, tests] = [rules, tests].map(|path| std::fs::read_to_string(path).unwrap());
    let alerts: Vec<_> = rules.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    let runbooks = std::fs::read_to_string(checkout("docs/runbooks.md")).unwrap();
    assert_eq!(runbooks.matches("\n### Purser").count(), alerts.len());
    for alert in alerts {
        let name = alert.lines().next().unwrap();
        assert!(alert.contains(" remedy: "), "{name} has no remedy");
        let link = format!("runbook_url: docs/runbooks.md#{}\n", name.to_lowercase());
        assert!(alert.contains(&link), "{name} has no link to its runbook");
        assert!(runbooks.contains(&format!("### {name}\n")), "{name} has no runbook");
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "no test makes {name} fire");
    }
}
