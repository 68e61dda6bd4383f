//! Changes to a template's source, without which llama.cpp could not use it for tools.

/// Liquid's templates begin their list so.
const PYTHON_LIST: &str = "List of tools: ";

const PYTHON_CALLS: &str = "<|tool_call_start|>[{% for call in message.tool_calls %}\
    {{ call.function.name }}({% for name, value in call.function.arguments | items %}\
    {{ name }}={{ value | tojson }}{% if not loop.last %}, {% endif %}{% endfor %})\
    {% if not loop.last %}, {% endif %}{% endfor %}]<|tool_call_end|>";

const JSON_CALL: &str = r#"{{ '{"name": "' + call.function.name + '", "arguments": ' }}{{ call.function.arguments | tojson }}{{ '}' }}"#;

/// For a template that lists tools but cannot write a call. llama.cpp learns a format's calls by
/// rendering examples, so a prelude writes each into its message's text, in the form that the
/// template speaks of.
pub(super) fn with_calls(source: &str) -> String {
    let each = |call: &str, separator: &str| {
        format!(
            "{{% for call in message.tool_calls %}}{call}\
             {{% if not loop.last %}}{{{{ '{separator}' }}}}{{% endif %}}{{% endfor %}}"
        )
    };
    let calls = if source.contains(PYTHON_LIST) {
        PYTHON_CALLS.to_owned()
    } else if source.contains("<|tool_call|>") {
        format!("<|tool_call|>[{}]", each(JSON_CALL, ", "))
    } else if source.contains("<tool_call>") {
        let call = format!(r"{{{{ '<tool_call>\n' }}}}{JSON_CALL}{{{{ '\n</tool_call>' }}}}");
        each(&call, r"\n")
    } else {
        each(JSON_CALL, ", ")
    };
    format!(
        "{{% set with_calls = namespace(messages=[]) %}}{{% for message in messages %}}\
         {{% if message.tool_calls %}}{{% set text %}}{{{{ message.content or '' }}}}{calls}{{% endset %}}\
         {{% set with_calls.messages = with_calls.messages + [{{'role': message.role, 'content': text}}] %}}\
         {{% else %}}{{% set with_calls.messages = with_calls.messages + [message] %}}{{% endif %}}\
         {{% endfor %}}{{% set messages = with_calls.messages %}}{source}"
    )
}

/// Spells out what llama.cpp would not understand.
pub(super) fn for_llama_cpp(source: &str) -> String {
    // It takes this for the method of that name, and fails on each array among the parameters.
    let source = source.replace("(json_spec.items)", "(json_spec['items'])");
    // It prints nothing for an object, and joins the items of an array.
    source.replace("{{- param_value }}", "{{- param_value | string }}")
}
