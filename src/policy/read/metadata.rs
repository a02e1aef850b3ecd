//! A policy's `metadata`. It has no effect, but the server refuses a value of the wrong type.

use super::fields::{MapShape, PolicyReader};
use super::tree::{YamlData, YamlNode};
use crate::policy::LocatedText;

const METADATA: MapShape = MapShape {
    name: "metadata",
    keys: &[
        "name",
        "labels",
        "annotations",
        "generateName",
        "namespace",
        "selfLink",
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "ownerReferences",
        "finalizers",
        "managedFields",
    ],
    advice: &[(&["rules", "omitStages", "omitManagedFields"], "move it to the top level")],
};

impl PolicyReader<'_> {
    pub fn metadata(&mut self, node: &YamlNode) {
        for (key, value) in self.entries(node, &METADATA) {
            match key {
                "labels" | "annotations" => self.string_map(value, key),
                "finalizers" => self.texts(value, key, &mut Vec::new()),
                "creationTimestamp" | "deletionTimestamp" => self.time(value, key),
                "generation" | "deletionGracePeriodSeconds" => {
                    if !matches!(value.data, YamlData::Number(_)) {
                        self.wrong_type(value, key, "a number", "remove it");
                    }
                }
                "ownerReferences" | "managedFields" => {
                    self.list(value, key, &mut Vec::new(), |reader, item, _: &mut ()| {
                        reader.expect_map(item, key);
                    });
                }
                _ => self.text(value, key, &mut LocatedText::default()),
            }
        }
    }

    fn expect_map(&mut self, node: &YamlNode, name: &str) {
        if !matches!(node.data, YamlData::Map(_)) {
            self.wrong_type(node, name, "a map", "write it as key: value");
        }
    }

    fn string_map(&mut self, node: &YamlNode, name: &str) {
        self.expect_map(node, name);
        for (key, value) in node.entries() {
            self.text(value, &key.value, &mut LocatedText::default());
        }
    }

    fn time(&mut self, node: &YamlNode, name: &str) {
        let is_time = |text: &str| text.contains('T') && text.parse::<jiff::Timestamp>().is_ok();
        if !matches!(&node.data, YamlData::String { text, .. } if is_time(text)) {
            self.wrong_type(node, name, "an RFC 3339 time", "remove it");
        }
    }
}
