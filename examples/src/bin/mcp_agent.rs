//! Answers a question with the tools of an MCP server: `mcp_agent MODEL QUESTION PROGRAM [ARGUMENT]...`.

use llama_hip::{ChatOptions, Engine, EngineOptions, ModelOptions, Tool};
use rmcp::model::{CallToolRequestParams, JsonObject};
use rmcp::transport::TokioChildProcess;
use rmcp::{Peer, RoleClient, ServiceExt};

async fn call(
    server: Peer<RoleClient>,
    name: String,
    arguments: JsonObject,
) -> Result<String, String> {
    let request = CallToolRequestParams::new(name).with_arguments(arguments);
    let result = server
        .call_tool(request)
        .await
        .map_err(|error| error.to_string())?;
    let texts = result
        .content
        .iter()
        .filter_map(|block| Some(&*block.as_text()?.text));
    let text = Vec::from_iter(texts).join("\n");
    if result.is_error == Some(true) {
        Err(text)
    } else {
        Ok(text)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, question, program, rest @ ..] = &arguments[..] else {
        return Err("usage: mcp_agent MODEL QUESTION PROGRAM [ARGUMENT]...".into());
    };
    let mut command = tokio::process::Command::new(program);
    command.args(rest);
    let client = ().serve(TokioChildProcess::new(command)?).await?;

    let mut options = ChatOptions::new();
    for listed in client.list_all_tools().await? {
        let (server, name) = (client.peer().clone(), listed.name.into_owned());
        let schema = JsonObject::clone(&listed.input_schema).into();
        let tool = Tool::new(&name, listed.description.unwrap_or_default(), schema);
        let handler = move |arguments| call(server.clone(), name.clone(), arguments);
        options = options.async_tool_handler(tool, handler);
    }

    let engine = Engine::load_async(model, &ModelOptions::new(), &EngineOptions::new()).await?;
    println!("{}", engine.conversation(options).run(question).await?.text);
    client.cancel().await?;
    Ok(())
}
