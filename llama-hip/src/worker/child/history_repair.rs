//! Mends what agents store, which a template or the model would refuse on every later turn.

use std::collections::{HashMap, HashSet};

use crate::worker::{ChatRequest, Request};
use crate::{Message, Model, Picture, Role};

const UNSEEN: &str = "[A picture cannot be shown, as this model does not see pictures]";
const DAMAGED: &str = "[A picture cannot be shown, as its file is damaged]";
const NO_RESULT: &str = "[The call has given no result]";
const STRAY_RESULT: &str = "The result of an earlier tool call:\n";

pub fn mend(request: &mut Request, model: &Model) {
    let Some(chat) = request.chat_mut() else {
        return;
    };
    note_pictures(chat, |picture| match model.sees_pictures() {
        true => model
            .local()
            .is_ok_and(|it| it.has_refused(picture))
            .then_some(DAMAGED),
        false => Some(UNSEEN),
    });
    chat.messages = pair_results(std::mem::take(&mut chat.messages));
}

/// A picture that a person has just sent is left to be refused, since they can take it back.
/// An agent, which is known by its tools, has already stored it.
fn note_pictures(chat: &mut ChatRequest, note: impl Fn(&Picture) -> Option<&'static str>) {
    let asks = chat.messages.last().is_some_and(|it| it.role == Role::User);
    let history = chat.messages.len() - usize::from(asks && chat.options.tools.is_empty());
    for message in chat.messages[..history].iter_mut() {
        if message.pictures.iter().all(|(_, it)| note(it).is_none()) {
            continue;
        }
        let (text, mut done) = (std::mem::take(&mut message.content), 0);
        for (place, picture) in std::mem::take(&mut message.pictures) {
            let before = text.get(done..place).unwrap_or_default();
            message.content += before;
            done += before.len();
            match note(&picture) {
                Some(note) => message.content += note,
                None => message.pictures.push((message.content.len(), picture)),
            }
        }
        message.content += &text[done..];
    }
}

/// Puts a result after each call, and after nothing else, as templates expect.
fn pair_results(messages: Vec<Message>) -> Vec<Message> {
    let is_answer = |message: &Message| message.role == Role::Assistant;
    let mut paired = Vec::with_capacity(messages.len());
    let (mut messages, mut earlier_ids) = (messages.into_iter().peekable(), HashSet::new());
    while messages.peek().is_some() {
        let answers = Vec::from_iter(std::iter::from_fn(|| messages.next_if(is_answer)));
        let others = std::iter::from_fn(|| messages.next_if(|it| !is_answer(it))).collect();
        let calls = answers.iter().flat_map(|answer| &answer.tool_calls);
        let ids = Vec::from_iter(calls.map(|call| call.id.clone()));
        let (results, others) = take_results(&ids, &earlier_ids, others);
        let mut results = results.into_iter();
        for answer in answers {
            let count = answer.tool_calls.len();
            paired.push(answer);
            paired.extend(results.by_ref().take(count));
        }
        paired.extend(others);
        earlier_ids.extend(ids);
    }
    paired
}

/// Splits the messages that follow some calls into one result for each of `ids`, and the rest.
fn take_results(
    ids: &[String],
    earlier_ids: &HashSet<String>,
    messages: Vec<Message>,
) -> (Vec<Message>, Vec<Message>) {
    // Some clients give all of their calls one id. The first place is last here.
    let mut places = HashMap::<&str, Vec<usize>>::new();
    for (place, id) in ids.iter().enumerate().rev() {
        places.entry(id).or_default().push(place);
    }
    let (mut results, mut rest) = (vec![None::<Message>; ids.len()], Vec::new());
    for message in messages {
        let id = message.tool_call_id.as_deref();
        let open = id.and_then(|id| places.get_mut(id));
        let place = open.filter(|_| message.role == Role::Tool).map(|open| {
            let place = open[open.len() - 1];
            open.truncate(1.max(open.len() - 1));
            place
        });
        match place.map(|place| &mut results[place]) {
            // A call that runs for long can report several times.
            Some(Some(first)) => append(first, "\n", message),
            Some(empty) => *empty = Some(message),
            None => rest.push(message),
        }
    }
    // A result whose id names no call answers the first that has none.
    let mut unanswered = results.iter_mut().filter(|result| result.is_none());
    let mut others = Vec::new();
    for message in rest {
        let is_late = (message.tool_call_id.as_ref()).is_some_and(|id| earlier_ids.contains(id));
        if message.role != Role::Tool {
            others.push(message);
        } else if let Some(result) = (!is_late).then(|| unanswered.next()).flatten() {
            *result = Some(message);
        } else {
            let mut stray = Message::user(STRAY_RESULT);
            append(&mut stray, "", message);
            others.push(stray);
        }
    }
    let complete = |(id, result): (&String, Option<Message>)| {
        let mut result = result.unwrap_or_else(|| Message::new(Role::Tool, NO_RESULT));
        result.tool_call_id = Some(id.clone());
        result
    };
    (ids.iter().zip(results).map(complete).collect(), others)
}

fn append(message: &mut Message, separator: &str, more: Message) {
    message.content += separator;
    let start = message.content.len();
    let pictures = more.pictures.into_iter();
    (message.pictures).extend(pictures.map(|(place, picture)| (start + place, picture)));
    message.content += &more.content;
}

#[cfg(test)]
mod tests {
    use crate::ToolCall;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Few ids, so that they repeat and go missing. Each message has a text of its own.
    fn histories() -> impl Strategy<Value = Vec<Message>> {
        let message = (0..4usize, prop::collection::vec("[abc]", 0..3));
        prop::collection::vec(message, 0..10).prop_map(|all| {
            let message = |(index, (role, ids)): (usize, (usize, Vec<String>))| {
                let role = [Role::System, Role::User, Role::Assistant, Role::Tool][role];
                let mut message = Message::new(role, format!("<{index}>"));
                let mut ids = ids.into_iter();
                match role {
                    Role::Tool => message.tool_call_id = ids.next(),
                    Role::Assistant => {
                        message.tool_calls = ids.map(|id| ToolCall::new(id, "f", "{}")).collect()
                    }
                    _ => {}
                }
                message
            };
            all.into_iter().enumerate().map(message).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_history_comes_out_paired_with_all_of_its_text(history in histories()) {
            let paired = pair_results(history.clone());
            let mut open = Vec::new();
            for message in &paired {
                prop_assert_eq!(message.tool_call_id.as_ref(), open.pop());
                prop_assert_eq!(message.role == Role::Tool, message.tool_call_id.is_some());
                open.extend(message.tool_calls.iter().rev().map(|call| &call.id));
            }
            prop_assert!(open.is_empty());
            let text = String::from_iter(paired.iter().map(|message| &*message.content));
            for message in &history {
                prop_assert_eq!(text.matches(&message.content).count(), 1);
            }
            prop_assert_eq!(pair_results(paired.clone()), paired);
        }
    }
}
