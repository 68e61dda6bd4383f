//! The memory that drafts take: a draft head, and copies of a recurrent state to roll back to.
//! It is given up before any layer leaves the GPU.

use super::sizes::AGENTS_CONTEXT;
use crate::native::{Speculation, Undo};

/// Long enough for an edit's drafts, for a head's, and for a gain at all.
const ROLLBACKS: [usize; 3] = [7, 3, 1];

/// The most that a model could use.
pub(super) fn most(undo: Undo, has_head: bool, is_on_gpu: bool) -> Speculation {
    // A CPU's rows cost too much for long drafts.
    let rollback = ROLLBACKS[usize::from(!is_on_gpu)];
    Speculation {
        rollback: if undo == Undo::Rollback { rollback } else { 0 },
        has_head,
    }
}

/// What to try, from `most` down. None of it is nothing.
pub(super) fn choices(most: Speculation) -> impl Iterator<Item = Speculation> {
    let rollbacks = (ROLLBACKS.into_iter().filter(move |&it| it <= most.rollback))
        .chain((most.rollback == 0).then_some(0));
    let heads = [true, false].into_iter().skip(usize::from(!most.has_head));
    let all = heads.flat_map(move |has_head| {
        (rollbacks.clone()).map(move |rollback| Speculation { rollback, has_head })
    });
    all.filter(|&choice| choice != Speculation::default())
}

/// Whether a context of `cells` is enough, where one without `choice` has `plain`.
pub(super) fn leaves_enough(choice: Speculation, cells: usize, plain: usize) -> bool {
    let agents = if choice.rollback == ROLLBACKS[0] {
        4
    } else {
        1
    };
    cells >= (plain * 9 / 10).min(agents * AGENTS_CONTEXT)
}

/// Why a layout has `found`.
pub(super) fn explain(found: Speculation, most: Speculation) -> impl Iterator<Item = String> {
    let head = most.has_head.then(|| match found.has_head {
        true => "the draft head is loaded".into(),
        false => NO_ROOM_FOR_HEAD.into(),
    });
    let rollback = (most.rollback > 0).then(|| match found.rollback {
        0 => "there are no drafts, since copies of the recurrent state would take needed memory".into(),
        tokens => format!("drafts have a length of up to {tokens}, as each token needs a copy of the recurrent state"),
    });
    head.into_iter().chain(rollback)
}

pub(crate) const NO_ROOM_FOR_HEAD: &str =
    "the draft head is not used, since its memory is needed for layers or for the context";

#[test]
fn copies_of_the_state_go_before_the_head_does() {
    let tried = |undo, has_head| {
        Vec::from_iter(choices(most(undo, has_head, true)).map(|it| (it.has_head, it.rollback)))
    };
    let both = [true, false].map(|has_head| [7, 3, 1].map(|rollback| (has_head, rollback)));
    assert_eq!(tried(Undo::Rollback, true), both.concat());
    assert_eq!(tried(Undo::Rollback, false), both[1]);
    assert_eq!(tried(Undo::Truncation, true), [(true, 0)]);
    assert_eq!(tried(Undo::Truncation, false), []);
}
