//! A picture's cells stand among a prompt's tokens as ids that no vocabulary has.
//!
//! Each holds some bits of the picture's digest. So whatever compares tokens also compares pictures,
//! and only has to keep each part of one whole.

use sha2::{Digest, Sha256};

use crate::Token;

const CELL: Token = 1 << 31;
const GOES_ON: Token = 1 << 30;
/// Under M-RoPE, a part has fewer positions than cells.
const NO_POSITION: Token = 1 << 29;

pub(super) fn of_part(
    digest: &[u8],
    part: usize,
    count: usize,
    positions: usize,
) -> impl Iterator<Item = Token> {
    let hash = Sha256::new().chain_update(digest);
    let hash: [u8; 32] = hash
        .chain_update((part as u64).to_le_bytes())
        .finalize()
        .into();
    (0..count).map(move |cell| {
        let bits = Token::from_le_bytes(hash.as_chunks().0[cell % 8]) % NO_POSITION;
        let flag = |flag, is_set: bool| flag * Token::from(is_set);
        CELL | flag(GOES_ON, cell > 0) | flag(NO_POSITION, cell >= positions) | bits
    })
}

pub(crate) fn is_cell(token: Token) -> bool {
    token & CELL != 0
}

/// The greatest length up to `length` that cuts no part in `tokens`.
pub(crate) fn whole(tokens: &[Token], length: usize) -> usize {
    let goes_on = |at: usize| tokens.get(at).is_some_and(|token| token & GOES_ON != 0);
    (0..=length).rfind(|&at| !goes_on(at)).unwrap_or(0)
}

/// How many fewer positions than tokens there are.
pub(crate) fn unplaced(tokens: &[Token]) -> usize {
    let is_unplaced = |&&token: &&Token| token & NO_POSITION != 0;
    tokens.iter().filter(is_unplaced).count()
}

#[test]
fn a_part_is_kept_whole_and_takes_its_positions() {
    let part = |digest: &[u8], part| Vec::from_iter(of_part(digest, part, 12, 4));
    let tokens = [vec![7], part(b"a", 0), part(b"a", 1), vec![8]].concat();
    let lengths = [0, 1, 2, 12, 13, 14, 25, 26, 99].map(|length| whole(&tokens, length));
    assert_eq!(lengths, [0, 1, 1, 1, 13, 13, 25, 26, 99]);
    assert_eq!(unplaced(&tokens), 16);
    assert!(part(b"a", 0) != part(b"a", 1) && part(b"a", 0) != part(b"b", 0));
}
