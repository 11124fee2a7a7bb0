//! `gridstride library inspect`.

use gridstride::DeviceId;
use gridstride::library::{Argument, Attribute, Library, Operator, Signature, Value};
use serde_json::json;

use crate::output::{Report, count};

const DEVICES: [(&str, DeviceId); 3] =
    [("cpu", DeviceId::Cpu), ("cuda", DeviceId::Cuda(0)), ("sim", DeviceId::Sim)];

fn devices(has: impl Fn(DeviceId) -> bool) -> Vec<&'static str> {
    DEVICES.into_iter().filter(|it| has(it.1)).map(|it| it.0).collect()
}

fn dtypes(input: &Argument) -> Vec<&'static str> {
    input.dtypes.iter().map(|it| it.name()).collect()
}

fn flags(argument: &Argument) -> Vec<&'static str> {
    let all = [
        ("optional", argument.is_optional()),
        ("mutated", argument.is_mutated()),
        ("constant", argument.is_constant()),
        ("saved", argument.is_saved()),
        ("strided", argument.is_strided()),
        ("hidden", argument.is_hidden()),
        ("sized at run time", argument.is_sized_at_run_time()),
    ];
    all.into_iter().filter(|it| it.1).map(|it| it.0).collect()
}

fn attribute(Attribute { name, value, is_required, .. }: &Attribute) -> serde_json::Value {
    let default = match value {
        _ if *is_required => json!(null),
        Value::Bool(it) => json!(it),
        Value::Int(it) => json!(it),
        Value::Float(it) => json!(it),
        Value::Text(it) => json!(it),
        Value::Ints(all) => json!(all),
        Value::Floats(all) => json!(all),
        _ => unreachable!("there is no other type"),
    };
    json!({ "name": name, "type": value.type_name(), "required": is_required, "default": default })
}

fn to_json(operator: &Operator) -> serde_json::Value {
    let signature @ Signature { name, doc, inputs, outputs, attributes, is_random, .. } =
        operator.signature();
    let input =
        |it: &Argument| json!({ "name": it.name, "dtypes": dtypes(it), "flags": flags(it) });
    let output = |it: &Argument| json!({ "name": it.name, "flags": flags(it) });
    json!({
        "name": name,
        "signature": signature.to_string(),
        "doc": doc,
        "inputs": Vec::from_iter(inputs.iter().map(input)),
        "outputs": Vec::from_iter(outputs.iter().map(output)),
        "attributes": Vec::from_iter(attributes.iter().map(attribute)),
        "devices": devices(|it| operator.runs_on(it)),
        "gradient_devices": devices(|it| operator.has_gradient_on(it)),
        "random": is_random,
        "stateful": operator.has_state(),
    })
}

fn to_text(operator: &Operator) -> String {
    let signature = operator.signature();
    let mut lines = Vec::from_iter(signature.doc.lines().map(str::to_owned));
    let inputs = signature.inputs.iter().map(|it| (it.name, [dtypes(it), flags(it)].concat()));
    let outputs = signature.outputs.iter().map(|it| (it.name, flags(it)));
    let facts = [
        ("runs on", devices(|it| operator.runs_on(it))),
        ("gradient on", devices(|it| operator.has_gradient_on(it))),
        ("has", Vec::from_iter(operator.has_state().then_some("state"))),
    ];
    let facts = inputs.chain(outputs).chain(facts).filter(|it| !it.1.is_empty());
    lines.extend(facts.map(|(label, words)| format!("{label}: {}", words.join(", "))));
    lines
        .iter()
        .fold(format!("\n{signature}\n"), |all, line| all + format!("    {line}").trim_end() + "\n")
}

pub fn run(library: &Library) -> Report {
    let (name, version, operators) = (library.name(), library.abi_version(), library.operators());
    let json = json!({
        "name": name,
        "doc": library.doc(),
        "abi_version": version,
        "operators": Vec::from_iter(operators.iter().map(to_json)),
    });
    let offered = count(operators.len(), "operator", "operators");
    let head = format!("{name}: {offered}, ABI version {version}\n{}", library.doc());
    Report::text(
        json,
        &(head.trim_end().to_owned() + "\n" + &String::from_iter(operators.iter().map(to_text))),
    )
}
