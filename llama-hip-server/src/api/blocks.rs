//! An answer as a row of blocks, which is how Anthropic's messages and OpenAI's responses are built.

use llama_hip::{Event, Output};

#[derive(Clone, PartialEq)]
pub enum Kind {
    Reasoning,
    Text,
    Call { id: String, name: String },
}

pub struct Block {
    pub kind: Kind,
    /// A call's arguments.
    pub text: String,
}

/// Of the block with this index.
pub enum Change {
    Opened(usize),
    Grew(usize, String),
    Closed(usize),
}

/// The last one is open until [`close`](Self::close).
#[derive(Default)]
pub struct Blocks {
    pub all: Vec<Block>,
    /// The block of each call.
    calls: Vec<usize>,
}

impl From<&Output> for Blocks {
    fn from(output: &Output) -> Self {
        let texts = [
            (Kind::Reasoning, &output.reasoning),
            (Kind::Text, &output.text),
        ];
        let calls = output.tool_calls.iter().chain(&output.incomplete_calls);
        let calls = calls.map(|call| {
            (
                Kind::Call {
                    id: call.id.clone(),
                    name: call.name.clone(),
                },
                &call.arguments,
            )
        });
        let all = texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .chain(calls);
        Self {
            all: all
                .map(|(kind, text)| Block {
                    kind,
                    text: text.clone(),
                })
                .collect(),
            calls: Vec::new(),
        }
    }
}

impl Blocks {
    pub fn take(&mut self, event: Event) -> Vec<Change> {
        let (kind, text) = match event {
            Event::Reasoning(text) => (Kind::Reasoning, text),
            Event::Text(text) => (Kind::Text, text),
            Event::ToolCall { id, name, .. } => {
                self.calls.push(self.all.len());
                return self.open(Kind::Call { id, name });
            }
            Event::ToolArguments { index, text, .. } => {
                return Vec::from_iter(
                    self.calls
                        .get(index)
                        .copied()
                        .map(|block| self.grow(block, text)),
                );
            }
            _ => return Vec::new(),
        };
        let mut changes = match self.all.last() {
            Some(last) if last.kind == kind => Vec::new(),
            _ => self.open(kind),
        };
        changes.push(self.grow(self.all.len() - 1, text));
        changes
    }

    pub fn close(&self) -> Option<Change> {
        self.all.len().checked_sub(1).map(Change::Closed)
    }

    fn open(&mut self, kind: Kind) -> Vec<Change> {
        let changes = self
            .close()
            .into_iter()
            .chain([Change::Opened(self.all.len())]);
        self.all.push(Block {
            kind,
            text: String::new(),
        });
        changes.collect()
    }

    fn grow(&mut self, index: usize, text: String) -> Change {
        self.all[index].text += &text;
        Change::Grew(index, text)
    }
}
