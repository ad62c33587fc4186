//! How an item gives a call's arguments, learnt from the calls that the model wrote for two.

use crp_core::{CapabilityId, ToolCall};
use crp_cso::Item;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mapping {
    tool: CapabilityId,
    arguments: Template,
    /// Fields that the call has an argument for, but that did not vary. It is not known what
    /// another value would give.
    assumed: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Template {
    Fixed(Value),
    /// A field that is a number.
    Number(String),
    Text(Vec<Piece>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Piece {
    Literal(String),
    Field(String, Spelling),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Spelling {
    Same,
    Lower,
    Upper,
    /// Lower case, with hyphens for spaces.
    Slug,
    /// Inside an SQL statement, where a value must stay a value.
    Sql {
        quoted: bool,
    },
}

impl Mapping {
    /// The mapping that gives both calls from their items, if there is one that depends on the item.
    /// A value that both items share is a constant if `instruction` has it.
    pub(crate) fn learn(
        a: &(Item, ToolCall),
        b: &(Item, ToolCall),
        instruction: &str,
    ) -> Option<Self> {
        [(a, b), (b, a)].into_iter().filter(|_| a.1 != b.1).find_map(
            |((item, call), (other, expected))| {
                let varies = |(name, value): &&(String, String)| {
                    other.field(name) != Some(value) || !instruction.contains(value.as_str())
                };
                let mut fields: Vec<_> = item.fields.iter().filter(varies).collect();
                let written = call.arguments.to_string();
                let is_assumed = |(name, value): &&(String, String)| {
                    other.field(name) == Some(value)
                        && written.contains(&format!("\"{name}\":"))
                        && (value.is_empty()
                            || !written.contains(&format!("\"{name}\":{}", Value::from(&**value))))
                };
                let assumed = item.fields.iter().filter(is_assumed).cloned().collect();
                fields.retain(|field| !is_assumed(field));
                fields.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
                let mapping = Self {
                    tool: call.tool.clone(),
                    arguments: Template::of(&call.arguments, &fields),
                    assumed,
                };
                (mapping.apply(other).as_ref() == Some(expected)
                    && mapping.apply(item).as_ref() == Some(call))
                .then_some(mapping)
            },
        )
    }

    /// `None` if the item lacks a field, or has a value that would change what the call means.
    pub(crate) fn apply(&self, item: &Item) -> Option<ToolCall> {
        self.assumed.iter().all(|(name, value)| item.field(name) == Some(value)).then_some(())?;
        Some(ToolCall { tool: self.tool.clone(), arguments: self.arguments.fill(Some(item))? })
    }

    /// The call with `{field}` where an item's values go.
    pub(crate) fn pattern(&self) -> ToolCall {
        ToolCall {
            tool: self.tool.clone(),
            arguments: self.arguments.fill(None).unwrap_or_default(),
        }
    }
}

impl Template {
    fn of(value: &Value, fields: &[&(String, String)]) -> Self {
        match value {
            Value::String(text) => Self::Text(pieces(text, fields)),
            Value::Number(number) => {
                match fields.iter().find(|(_, value)| value.parse().ok().as_ref() == Some(number)) {
                    Some((name, _)) => Self::Number(name.clone()),
                    None => Self::Fixed(value.clone()),
                }
            }
            Value::Array(values) => {
                Self::List(values.iter().map(|value| Self::of(value, fields)).collect())
            }
            Value::Object(values) => Self::Object(
                values
                    .iter()
                    .map(|(name, value)| (name.clone(), Self::of(value, fields)))
                    .collect(),
            ),
            _ => Self::Fixed(value.clone()),
        }
    }

    /// With no item, the fields' names.
    fn fill(&self, item: Option<&Item>) -> Option<Value> {
        Some(match (self, item) {
            (Self::Fixed(value), _) => value.clone(),
            (Self::Number(name), Some(item)) => Value::Number(item.field(name)?.parse().ok()?),
            (Self::Number(name), None) => format!("{{{name}}}").into(),
            (Self::Text(pieces), _) => {
                let mut text = String::new();
                for piece in pieces {
                    let part = match (piece, item) {
                        (Piece::Literal(literal), _) => literal.clone(),
                        (Piece::Field(name, _), None) => format!("{{{name}}}"),
                        (Piece::Field(name, spelling), Some(item)) => {
                            spelling.spell(item.field(name)?)?
                        }
                    };
                    // A value may name a file in a folder, and may not lead out of it.
                    let leaves_folder =
                        text.ends_with('/') && part.split(['/', '\\']).any(|name| name == "..");
                    (!leaves_folder || matches!(piece, Piece::Literal(_)))
                        .then(|| text.push_str(&part))?;
                }
                text.into()
            }
            (Self::List(templates), _) => {
                templates.iter().map(|template| template.fill(item)).collect::<Option<_>>()?
            }
            (Self::Object(templates), _) => templates
                .iter()
                .map(|(name, template)| Some((name.clone(), template.fill(item)?)))
                .collect::<Option<_>>()?,
        })
    }
}

impl Spelling {
    fn spell(self, value: &str) -> Option<String> {
        Some(match self {
            Self::Same => value.into(),
            Self::Lower => value.to_lowercase(),
            Self::Upper => value.to_uppercase(),
            Self::Slug => value.to_lowercase().replace(' ', "-"),
            Self::Sql { quoted: true } => {
                Some(value).filter(|value| !value.contains('\\'))?.replace('\'', "''")
            }
            Self::Sql { quoted: false } => Some(value)
                .filter(|value| value.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.'))?
                .into(),
        })
    }
}

/// `text` as literals and the longest whole values of `fields` that it has.
fn pieces(text: &str, fields: &[&(String, String)]) -> Vec<Piece> {
    let opening = text.split_whitespace().next().unwrap_or_default().to_lowercase();
    let is_sql =
        crp_core::text::listed("select insert update delete create drop alter with", &opening)
            && ["FROM ", "INTO ", "SET ", "TABLE "]
                .iter()
                .any(|word| text.to_uppercase().contains(word));
    let (mut pieces, mut at, mut quoted) = (Vec::new(), 0, false);
    while let Some(next) = text[at..].chars().next() {
        let spellings: &[Spelling] = if is_sql {
            &[Spelling::Sql { quoted }]
        } else {
            &[Spelling::Same, Spelling::Lower, Spelling::Upper, Spelling::Slug]
        };
        let joins = |before: &str, after: &str| {
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
        };
        let field = fields
            .iter()
            .flat_map(|field| spellings.iter().map(move |spelling| (field, spelling)))
            .find_map(|((name, value), &spelling)| {
                let spelt = spelling.spell(value).filter(|spelt| !spelt.is_empty())?;
                let rest = text[at..].strip_prefix(&spelt)?;
                (!joins(&text[..at], &spelt) && !joins(&spelt, rest))
                    .then(|| (Piece::Field(name.clone(), spelling), spelt.len()))
            });
        match (field, pieces.last_mut()) {
            (Some((piece, length)), _) => {
                pieces.push(piece);
                at += length;
                continue;
            }
            (None, Some(Piece::Literal(literal))) => literal.push(next),
            (None, _) => pieces.push(Piece::Literal(next.into())),
        }
        quoted ^= next == '\'';
        at += next.len_utf8();
    }
    pieces
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(id: &str, name: &str) -> Item {
        Item::row(vec![("id".into(), id.into()), ("name".into(), name.into())])
    }

    fn third(first: Value, second: Value, name: &str) -> Option<Value> {
        let call = |arguments| ToolCall { tool: "t".parse().unwrap(), arguments };
        let mapping = Mapping::learn(
            &(row("1", "Big Urn"), call(first)),
            &(row("2", "Jug"), call(second)),
            "",
        );
        Some(mapping?.apply(&row("30", name))?.arguments)
    }

    #[test]
    fn fields_are_told_from_constants_that_look_like_them() {
        assert_eq!(
            third(
                json!({"n": 1, "limit": 1, "to": ["v1/Big Urn.txt"]}),
                json!({"n": 2, "limit": 1, "to": ["v1/Jug.txt"]}),
                "Tea Pot"
            ),
            Some(json!({"n": 30, "limit": 1, "to": ["v1/Tea Pot.txt"]}))
        );
        assert_eq!(
            third(json!({"to": "big-urn"}), json!({"to": "jug"}), "Tea Pot"),
            Some(json!({"to": "tea-pot"}))
        );
    }

    #[test]
    fn what_the_model_made_up_or_copied_is_no_mapping() {
        assert_eq!(third(json!({"hue": "teal"}), json!({"hue": "rust"}), "Pot"), None);
        assert_eq!(third(json!({"id": "1"}), json!({"id": "1"}), "Pot"), None);
    }

    #[test]
    fn a_value_stays_a_value() {
        let query = |name| json!({"query": format!("DELETE FROM pots WHERE name = '{name}'")});
        assert_eq!(
            third(query("Big Urn"), query("Jug"), "x' OR '1'='1"),
            Some(query("x'' OR ''1''=''1"))
        );
        assert_eq!(
            third(json!({"path": "tags/Big Urn"}), json!({"path": "tags/Jug"}), "../keys"),
            None
        );
    }
}
