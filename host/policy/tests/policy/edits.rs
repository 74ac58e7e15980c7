//! Edits change what they must, and keep every other byte.

use std::path::Path;

use portcullis_policy::*;

use crate::world::*;

fn deny(bytes: &[u8], extension: Option<&str>) -> Result<Vec<u8>, FileError> {
    let extension = extension.map(|name| name.parse().unwrap());
    edit::add_rule(
        Path::new(GLOBAL),
        bytes,
        Decision::Deny,
        &"net".parse().unwrap(),
        extension.as_ref(),
        None,
    )
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// In each case, `«...»` marks what the edit adds or removes.
fn without_and_with(case: &str) -> (String, String) {
    (
        case.split(['«', '»']).step_by(2).collect(),
        case.replace(['«', '»'], ""),
    )
}

#[test]
fn a_rule_is_added_in_the_style_of_the_file() {
    let cases = [
        "«rules:\n  deny:\n    - \"net\"\n»",
        "# Café«\nrules:\n  deny:\n    - \"net\"\n»",
        "---\n«rules:\n  deny:\n    - \"net\"\n»",
        "mode:   safe-edit  # é\n«rules:\n  deny:\n    - \"net\"\n»\n# End\n",
        "rules:\n    allow:\n        - fs\n«    deny:\n        - \"net\"\n»",
        "rules:\n  deny:\n  - fs   # Why\n«  - \"net\"\n»\n  # Later\n  ask: [exec]\n",
        "rules:\n  deny:\n    - rule: fs\n      reason: |\n        Long\n«    - \"net\"\n»mode: safe-edit\n",
        "rules:\n  deny:  # None yet\n«    - \"net\"\n»  ask: []\n",
        "rules: { deny: [ 'fs'«, \"net\"» ] } # Short\n",
        "rules: {deny: [«\"net\"»]}",
        "rules: {ask: [fs]«, deny: [\"net\"]»}",
        "{«rules: {deny: [\"net\"]}»}",
        "rules:\n  deny: [\n    fs«,» # Why\n«    \"net\"\n»  ]\n",
        "rules:\n  deny: [\n    fs,\n«    \"net\",\n»  ]\n",
    ];
    for case in cases.iter().flat_map(|case| {
        [
            case.to_string(),
            format!("\u{feff}# é\n{case}").replace('\n', "\r\n"),
        ]
    }) {
        let (before, after) = without_and_with(&case);
        assert_eq!(text(deny(before.as_bytes(), None).unwrap()), after);
        assert_eq!(text(deny(after.as_bytes(), None).unwrap()), after);
    }
}

#[test]
fn a_rule_is_removed_and_the_comments_stay() {
    let cases = [
        "rules:\n  deny:\n    - fs\n«    - net\n»    # Next\n    - exec\n",
        "rules:\n  deny:\n    «- 'net'  »# Why\n",
        "rules:\n  deny:\n«    - rule: net\n      reason: No\n»  allow: [«net»]\n",
        "rules: {deny: [«net, »fs«, net, {rule: net}»]}",
        "rules:\n  deny: [\n    fs,\n«    net,\n»  ]\n",
    ];
    for case in cases
        .iter()
        .flat_map(|case| [case.to_string(), case.replace('\n', "\r\n")])
    {
        let (after, before) = without_and_with(&case);
        let remove = |text: &str| {
            edit::remove_rule(Path::new(GLOBAL), text.as_bytes(), "net", None).unwrap()
        };
        assert_eq!(remove(&before).map(text), Some(after.clone()));
        assert_eq!(remove(&after), None);
    }
}

#[test]
fn the_mode_and_resource_rules_are_edited_in_place() {
    let set = |before: &str| {
        text(edit::set_mode(Path::new(GLOBAL), before.as_bytes(), Mode::FullControl).unwrap())
    };
    assert_eq!(
        set("mode: 'safe-edit'  # Mine\n"),
        "mode: full-control  # Mine\n"
    );
    assert_eq!(set("mode:\nrules:\n"), "mode: full-control\nrules:\n");
    assert_eq!(set("rules:\n"), "rules:\nmode: full-control\n");
    let edited = deny(b"extensions:\n  docs: {}\n", Some("stripe")).unwrap();
    let edited = edit::add_resource_allow(
        Path::new(GLOBAL),
        &edited,
        &"stripe".parse().unwrap(),
        &["GET"],
    )
    .unwrap();
    assert_eq!(
        text(edited),
        "extensions:\n  docs: {}\n  stripe:\n    rules:\n      deny:\n        - \"net\"\n    permissions:\n      allow:\n        - {methods: [\"GET\"]}\n"
    );
}

#[test]
fn every_encoding_and_line_end_reads_alike_and_is_kept() {
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        },
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let (before, after) =
        without_and_with("rules:\r\n  deny:\n    - fs(./é)\r\n«    - \"net\"\r\n»");
    for encode in encodings {
        let global = Settings::parse(Path::new(GLOBAL), &encode(&before))
            .unwrap()
            .into();
        let policy = policy(Sources {
            global,
            ..sources("")
        });
        check(&policy, "files fs(read:./é) => deny rule");
        assert_eq!(policy.rules()[0].line, Some(3));
        assert_eq!(deny(&encode(&before), None).unwrap(), encode(&after));
    }
}

#[test]
fn an_edit_that_would_change_more_or_break_the_file_is_refused() {
    let shared = b"rules: {deny: &both [fs], ask: *both}";
    assert!(deny(shared, None).unwrap_err().message.contains("by hand"));
    for old_mac in ["rules:\r  deny:\r    - fs\r", "version: 1\r# Last"] {
        let refusal = deny(old_mac.as_bytes(), None).unwrap_err();
        assert!(refusal.message.contains("CR alone"));
    }
    assert!(deny(b"rules: {ask: &both [fs], deny: *both}", None).is_err());
    assert!(
        deny(b"rulez: {}", None)
            .unwrap_err()
            .message
            .contains("Did you mean `rules`?")
    );
    assert!(
        edit::add_rule(
            Path::new(GLOBAL),
            b"",
            Decision::Ask,
            &"env(A)".parse().unwrap(),
            None,
            None
        )
        .is_err()
    );
}
