//! Says which of a command's fields and tags matched nothing, and names the near ones. A slip of the hand would otherwise
//! look like a quiet day.

use std::collections::BTreeSet;

use anyhow::Result;
use evenkeel_table::Id;
use reqwest::Url;
use serde_json::Value;

use crate::choice::Choice;
use crate::client::Client;
use crate::devices::text;
use crate::sheet::printable;

const MOST_PAGES: usize = 5;
const MOST_SUGGESTIONS: usize = 5;
/// The least Jaro similarity of a near name, as for a mistyped option.
const NEAR: f64 = 0.7;

/// What some items have.
#[derive(Default)]
pub struct Names {
    has_items: bool,
    fields: BTreeSet<String>,
    tag_names: BTreeSet<String>,
    /// Each as `--tag` takes it.
    tags: BTreeSet<String>,
}

impl Names {
    /// Notes only which of these names it has, as an answer can be of any length.
    pub fn note_among(&mut self, item: &Value, fields: &[String], tag_names: &[&str]) {
        let has_field = |name: &&String| ["fields", "values"].iter().any(|key| item[key].get(name).is_some());
        self.has_items = true;
        self.fields.extend(fields.iter().filter(has_field).cloned());
        self.tag_names.extend(
            tag_names.iter().filter(|name| item["tags"].get(name).is_some()).map(|it| it.to_string()),
        );
    }

    /// Notes all that a state's item has, or a device.
    fn note(&mut self, item: &Value) {
        self.fields.extend(item["fields"].as_object().into_iter().flatten().map(|(name, _)| name.clone()));
        let (latest, id) = (&item["latest"], item.get("id").map(|id| ("device", id)));
        let own = latest["tags"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| (text(name), &latest["values"][text(name)]));
        let maps = ["tags", "named_by"].into_iter().filter_map(|key| item[key].as_object()).flatten();
        for (name, value) in maps.map(|(name, value)| (name.as_str(), value)).chain(own).chain(id) {
            self.tag_names.insert(name.into());
            self.tags.insert(format!("{name}:{}", text(value)));
        }
    }

    /// Returns whether it got to the list's end.
    async fn gather(&mut self, client: &Client, url: Url) -> Result<bool> {
        let note = |item: &Value| {
            self.note(item);
            Ok(())
        };
        client.list_at_most(url, MOST_PAGES, note).await
    }

    /// Those of every series in the range, and of their devices. Returns whether it has them all.
    async fn gather_for(&mut self, client: &Client, choice: &Choice, view: &str) -> Result<bool> {
        let mut state = choice.url_of_all(client, "state")?;
        state
            .query_pairs_mut()
            .extend_pairs((choice.from.is_none() && view != "state").then_some(("from", "0")));
        let has_all = self.gather(client, state).await?;
        if let Some(device) = &choice.device {
            self.note(&client.get(&["devices", device.as_str()]).await?);
        }
        let Some(user) = &choice.user else { return Ok(has_all) };
        Ok(self.gather(client, client.url(&["users", user.as_str(), "devices"])?).await? && has_all)
    }
}

/// `seen` is what the answer had. The answer stands, so a look-up that fails only leaves out the near names.
pub async fn explain(client: &Client, choice: &Choice, view: &str, by: &[&str], seen: &Names) {
    let fields = Vec::from_iter(choice.field.iter().filter(|name| !seen.fields.contains(*name)));
    let by = Vec::from_iter(by.iter().filter(|name| !seen.tag_names.contains(**name)));
    let tags = Vec::from_iter(choice.tag.iter().filter(|tag| !tag.ends_with(':')));
    // Of one name's several texts, one may have matched and another not.
    let has_alternatives =
        BTreeSet::from_iter(tags.iter().map(|tag| tag.split(':').next())).len() < tags.len();
    if fields.is_empty() && by.is_empty() && (tags.is_empty() || (seen.has_items && !has_alternatives)) {
        return;
    }
    let mut known = Names::default();
    let has_all = known.gather_for(client, choice, view).await.unwrap_or(false);
    let unknown_tags = tags.iter().filter(|tag| !known.tags.contains(**tag) && (has_all || !seen.has_items));
    let mut notes = Vec::from_iter(unknown_tags.map(|tag| note("tag", tag, &known.tags)));
    let is_reported = |name: &str, known: &BTreeSet<String>| seen.has_items || !known.contains(name);
    notes.extend(
        fields.iter().filter(|it| is_reported(it, &known.fields)).map(|it| note("field", it, &known.fields)),
    );
    notes.extend(
        by.iter().filter(|it| is_reported(it, &known.tag_names)).map(|it| note("by", it, &known.tag_names)),
    );
    if notes.is_empty() && !seen.has_items {
        let wanted = if view == "summary" { "number" } else { "reading" };
        notes.push(format!("each name is known, but no {wanted} in this range matches them all"));
    }
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}

/// For a list of devices that came out empty. A tag that no device has must not pass for an all-clear.
pub async fn explain_for_devices(client: &Client, user: &Id, tags: &[String]) -> Result<()> {
    let all = client.url(&["users", user.as_str(), "devices"])?;
    for tag in tags {
        let mut with_tag = all.clone();
        with_tag.query_pairs_mut().append_pair("tag", tag);
        if client.is_empty(with_tag).await? {
            let (mut known, mut with_latest) = (Names::default(), all.clone());
            with_latest.set_query(Some("include=latest"));
            known.gather(client, with_latest).await?;
            eprintln!("note: {}", printable(&note("tag", tag, &known.tags)));
        }
    }
    Ok(())
}

fn note(option: &str, name: &str, known: &BTreeSet<String>) -> String {
    let wanted = name.to_lowercase();
    let nearness = |other: &String| match other.to_lowercase() {
        other if other.contains(&wanted) || wanted.contains(&other) => 1.0,
        other => strsim::jaro(&wanted, &other),
    };
    let mut others = Vec::from_iter(
        known.iter().filter(|other| *other != name).map(|other| (nearness(other), other.as_str())),
    );
    others.sort_by(|a, b| b.0.total_cmp(&a.0));
    let has_near = others.first().is_some_and(|(nearness, _)| *nearness > NEAR);
    let named = others.iter().filter(|(nearness, _)| *nearness > NEAR || !has_near).take(MOST_SUGGESTIONS);
    let named = Vec::from_iter(named.map(|(_, other)| *other)).join(", ");
    match (known.contains(name), has_near) {
        (true, _) => format!("--{option} {name} is known, but matches nothing in this answer"),
        _ if named.is_empty() => format!("nothing matches --{option} {name}"),
        (_, true) => format!("nothing matches --{option} {name}; near it: {named}"),
        (_, false) => format!("nothing matches --{option} {name}; there are, for example: {named}"),
    }
}
