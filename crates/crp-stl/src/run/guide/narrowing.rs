//! Narrows the arguments that a small model may write to what is known.

use crp_core::{CapabilityDescriptor, schema::PREFERRED_PATTERN};
use crp_cso::Item;
use serde_json::{Value, json};

use crate::{
    Environment,
    agenda::TaskKind,
    inventory::{Role, is_id_parameter, is_root_parameter, path_parameters, sql_parameter},
    listing::mentions,
    run::Run,
    sql,
};

impl Run {
    pub(super) fn narrow(
        &self,
        tool: &CapabilityDescriptor,
        schema: &mut Value,
        env: &Environment<'_>,
    ) {
        let (task, server) = (self.task(), env.inventory.server_of(tool));
        let (is_a_change, progress) = (task.kind == TaskKind::Change, &task.progress);
        let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
            return;
        };
        // Asked to look something up, a small model fills in every option, and mostly wrongly. So too a file tool's flags.
        let is_required = |name: &str| tool.required().any(|required| required == name);
        let is_of_a_file = path_parameters(tool).any(is_required);
        let is_plain = !is_a_change
            && server.is_some()
            && tool.required().any(|name| !is_root_parameter(name))
            && (is_of_a_file || progress.looks == 0 || progress.setback.is_some());
        properties.retain(|name, property| {
            is_required(name)
                || !(is_plain
                    || Role::Reader.suits(tool)
                    || (is_of_a_file
                        && property["type"] == "boolean"
                        && progress.setback.is_none()))
        });
        // A change that failed is often written twice over.
        if let Some(statement) = sql_parameter(tool)
            .filter(|_| progress.setback.is_some() || !progress.refusals.is_empty())
            .and_then(|name| properties.get_mut(name)?.as_object_mut())
        {
            statement.insert(PREFERRED_PATTERN.into(), sql::ONE_STATEMENT.into());
        }
        // If the call fails, the model gets a free hand.
        let Some(server) = server.filter(|_| progress.setback.is_none()) else { return };
        // Otherwise it runs on past the quotation, into the rest of the request.
        let texts = Vec::from_iter(tool.required().filter(|name| !is_root_parameter(name)));
        if let ([only], Some(quoted)) = (&texts[..], self.closing_quotation())
            && is_a_change
            && !is_of_a_file
            && !is_id_parameter(only)
            && sql_parameter(tool).is_none()
            && let Some(property) = properties
                .get_mut(*only)
                .filter(|property| property["type"] == "string" && property["enum"].is_null())
        {
            property["enum"] = json!([quoted]);
        }
        let mut viewed = Vec::from_iter(self.viewed_by(server));
        viewed.retain(|path| !is_a_change || mentions(&self.step_with_request(), path));
        for (name, property) in
            properties.iter_mut().filter(|(_, property)| property["type"] == "string")
        {
            // A server's roots are all the places that it works in.
            let known = if is_root_parameter(name) {
                &server.roots[..]
            } else if path_parameters(tool).eq([name.as_str()]) {
                &viewed[..]
            } else {
                &[]
            };
            if !known.is_empty() {
                property["enum"] = known.into();
            }
        }
    }

    /// The one argument of a look-up for each item is a field of the item, or its number after a prefix.
    pub(in crate::run) fn narrow_template(
        &self,
        tool: &CapabilityDescriptor,
        item: &Item,
        schema: &mut Value,
    ) {
        let [only] = Vec::from_iter(tool.required())[..] else { return };
        if self.is_free()
            || self.task().kind == TaskKind::Change
            || path_parameters(tool).chain(sql_parameter(tool)).next().is_some()
        {
            return;
        }
        let fields = Vec::from_iter(item.fields.iter().map(|(name, _)| format!("{{{{{name}}}}}")));
        schema["properties"][only] = match (
            &fields[..],
            tool.input_schema["properties"][only]["type"].as_str(),
        ) {
            (_, Some("array" | "object") | None) => return,
            ([field], Some("string")) if item.label.parse::<i64>().is_ok() => {
                json!({"type": "string", PREFERRED_PATTERN: format!("^[A-Za-z_#-]*{}$", regex::escape(field))})
            }
            _ => json!({"type": "string", "enum": fields}),
        };
    }

    /// What the step ends by quoting, if the user's words have it too.
    fn closing_quotation(&self) -> Option<&str> {
        let step = self.task().text.trim_end_matches('.');
        let mark = step.chars().last().filter(|mark| ['\'', '"'].contains(mark))?;
        let (_, quoted) = step[..step.len() - 1].rsplit_once(&format!(" {mark}"))?;
        (!quoted.is_empty() && self.goal.words().contains(quoted)).then_some(quoted)
    }
}
