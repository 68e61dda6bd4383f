//! An MCP server over standard input and output, for trying `mcp_agent`.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, tool, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Division {
    dividend: i64,
    divisor: i64,
}

#[derive(Clone)]
struct Calculator;

#[tool_router(server_handler)]
impl Calculator {
    #[tool(description = "Divides whole numbers")]
    fn divide(&self, Parameters(division): Parameters<Division>) -> Result<String, String> {
        let quotient = division.dividend.checked_div(division.divisor);
        Ok(quotient.ok_or("Undefined")?.to_string())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Calculator
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}
