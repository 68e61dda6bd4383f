//! Chat templates with features that the small real model's lacks.

/// ChatML with tools as JSON between tags, and reasoning between `<think>` tags.
///
/// It passes text through `tojson` and `split`, as the templates of real models do.
pub const TOOL_TEMPLATE: &str = r#"
{%- if tools -%}
    {{- '<|im_start|>system\nYou can call these functions:\n' -}}
    {%- for tool in tools -%}{{- tool | tojson -}}{{- '\n' -}}{%- endfor -%}
    {{- 'Call one like this: <tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call><|im_end|>\n' -}}
{%- endif -%}
{%- for message in messages -%}
    {{- '<|im_start|>' + message.role + '\n' -}}
    {%- if message.reasoning_content -%}
        {{- '<think>\n' + message.reasoning_content + '\n</think>\n' -}}
    {%- endif -%}
    {{- (message.content or '').split('~~') | join('') -}}
    {%- for call in message.tool_calls or [] -%}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
        {{- call.function.arguments | tojson -}}
        {{- '}\n</tool_call>' -}}
    {%- endfor -%}
    {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '<|im_start|>assistant\n' -}}
    {%- if think_first -%}{{- '<think>\n' -}}{%- endif -%}
{%- endif -%}
"#;
