//! What the API server checks in a ClusterQuota, beyond the shape of its types. Lists and strings
//! have bounds because it refuses a rule whose cost it cannot bound.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

const LABEL_KEY: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?\
    [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const LONG_PREFIX: &str = "^[^/]{254}";
const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const QUANTITY: &str =
    "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

const COUNTED_NAMES: &str = "((requests|limits)[.])?(cpu|memory|ephemeral-storage)\
    |(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods\
    |services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims\
    |replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*\
    |requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+\
    |[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)\
    |deviceclass[.]resource[.]k8s[.]io/devices)";
const METERED_NAMES: &str = "pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)\
    |requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+";
const POD_NAMES: &str = "(count/)?pods\
    |((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*";
const CLAIM_NAMES: &str = "(count/|.*/)?(persistentvolumeclaims|requests[.]storage)";

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// A rule that each key of a map must pass. Its refusal begins with the first key that does not.
fn rule_naming_key(whole: &str, map: &str, key_passes: &str, message: &str) -> Value {
    // The API server cannot bound the cost of joining a key to a string, but it can that of `format`.
    let first = format!("{map}.filter(name, !({key_passes}))[0]");
    json!({"rule": whole, "message": message, "messageExpression": format!("'%s: {message}'.format([{first}])")})
}

pub(super) fn spec_rules() -> [Value; 6] {
    let names_in_scope = |scope: &str, names: &str, message| {
        let passes = format!("name.matches('^({names})$')");
        let check = format!(
            "!(has(self.scopes) && self.scopes.exists(it, it {scope}) || \
             has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && \
             self.scopeSelector.matchExpressions.exists(it, it.scopeName {scope})) || \
             !has(self.hard) || self.hard.all(name, {passes})"
        );
        rule_naming_key(&check, "self.hard", &passes, message)
    };
    [
        rule("has(self.hard) || has(self.budget)", "give hard, a budget, or both"),
        rule(
            "!has(self.budget) || !(has(self.scopes) && 'VolumeAttributesClass' in self.scopes || \
             has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && \
             self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'VolumeAttributesClass'))",
            "a budget counts pods, and the scope VolumeAttributesClass holds none",
        ),
        rule(
            "(has(self.allNamespaces) && self.allNamespaces) != (has(self.namespaceSelector) && \
             (has(self.namespaceSelector.matchLabels) && size(self.namespaceSelector.matchLabels) > 0 || \
             has(self.namespaceSelector.matchExpressions) && size(self.namespaceSelector.matchExpressions) > 0))",
            "give either a namespaceSelector that is not empty, or allNamespaces: true",
        ),
        names_in_scope(
            "!= 'VolumeAttributesClass'",
            POD_NAMES,
            "with a scope of pods, each name must count pods or their resources",
        ),
        names_in_scope(
            "== 'BestEffort'",
            "(count/)?pods",
            "with the scope BestEffort, only pods can be counted",
        ),
        names_in_scope(
            "== 'VolumeAttributesClass'",
            CLAIM_NAMES,
            "with the scope VolumeAttributesClass, each name must count claims or their storage",
        ),
    ]
}

pub(super) fn values_suit_the_operator() -> Value {
    rule(
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "In and NotIn need values, and Exists and DoesNotExist take none",
    )
}

pub(super) fn operator_suits_the_scope() -> Value {
    rule(
        "self.operator == 'Exists' || self.scopeName in ['PriorityClass', 'VolumeAttributesClass']",
        "this scope takes only the operator Exists",
    )
}

fn label_value() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": LABEL_VALUE})
}

pub(super) fn labels(_: &mut SchemaGenerator) -> Schema {
    let passes = |it| format!("{it}.matches('{LABEL_KEY}') && !{it}.matches('{LONG_PREFIX}')");
    let keys = format!("self.all(key, {})", passes("key"));
    let message = "each key must be a label name, such as team or example.com/team";
    json_schema!({
        "type": "object", "maxProperties": 32, "additionalProperties": label_value(),
        "x-kubernetes-validations": [rule_naming_key(&keys, "self", &passes("name"), message)],
    })
}

pub(super) fn label_key(_: &mut SchemaGenerator) -> Schema {
    let prefix = format!("!self.matches('{LONG_PREFIX}')");
    json_schema!({
        "type": "string", "maxLength": 317, "pattern": LABEL_KEY,
        "x-kubernetes-validations": [rule(&prefix, "the prefix may have at most 253 characters")],
    })
}

pub(super) fn label_values(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": 1000, "items": label_value()})
}

pub(super) fn limits(_: &mut SchemaGenerator) -> Schema {
    let message = "each name must be one that a ResourceQuota counts, such as pods, requests.cpu, \
        requests.example.com/gpu or count/jobs.batch";
    amounts(COUNTED_NAMES, message)
}

pub(super) fn hours(_: &mut SchemaGenerator) -> Schema {
    amounts(
        METERED_NAMES,
        "each name must be pods or a request, such as requests.cpu or requests.example.com/gpu",
    )
}

fn amounts(names: &str, message: &str) -> Schema {
    let quantity = json!({
        "x-kubernetes-int-or-string": true, "minimum": 0, "maxLength": 64, "pattern": QUANTITY,
    });
    let passes = format!("name.matches('^({names})$')");
    let names = rule_naming_key(&format!("self.all(name, {passes})"), "self", &passes, message);
    json_schema!({
        "type": "object", "minProperties": 1, "maxProperties": 64,
        "additionalProperties": quantity, "x-kubernetes-validations": [names],
    })
}

pub(crate) fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "format": "date-time"})
}

pub(super) fn scope(_: &mut SchemaGenerator) -> Schema {
    let names = [
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ];
    json_schema!({"type": "string", "maxLength": 32, "enum": names})
}

pub(super) fn scopes(generator: &mut SchemaGenerator) -> Schema {
    let opposites = rule(
        "!('Terminating' in self && 'NotTerminating' in self || \
         'BestEffort' in self && 'NotBestEffort' in self)",
        "no object is within both a scope and its opposite",
    );
    json_schema!({
        "type": "array", "maxItems": 7, "items": scope(generator),
        "x-kubernetes-validations": [opposites],
    })
}
