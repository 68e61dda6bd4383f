//! Which layers go to which device, and which experts stay on the CPU.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::estimator::MemoryEstimator;
use super::search;
use crate::native::{ContextParams, Failure, ModelParams};
use crate::weights::Files;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    /// The layers on each device, in the model's order. Its first layers are the ones left to the CPU.
    pub(crate) shares: Vec<usize>,
    /// The blocks before this one keep their experts on the CPU.
    pub(crate) first_gpu_experts: usize,
}

impl Split {
    fn of_whole_layers(shares: Vec<usize>) -> Self {
        Self {
            shares,
            first_gpu_experts: 0,
        }
    }

    /// Rounds as llama.cpp does for its own `--tensor-split`.
    pub(super) fn in_proportion(layers: usize, weights: &[f64]) -> Self {
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let end = |devices: usize| match devices == weights.len() {
            true => layers,
            false => layers.min(
                (weights[..devices].iter().sum::<f64>() / total * layers as f64).ceil() as usize,
            ),
        };
        Self::of_whole_layers(
            (0..weights.len())
                .map(|device| end(device + 1) - end(device))
                .collect(),
        )
    }

    pub(crate) fn placed(&self) -> usize {
        self.shares.iter().sum()
    }
}

/// Measures the splits of one model over one list of devices.
pub(super) struct Splitter<'a> {
    files: &'a Arc<Files>,
    params: ModelParams,
    layers: usize,
    known: RefCell<HashMap<Split, Arc<MemoryEstimator>>>,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(files: &'a Arc<Files>, params: ModelParams, layers: usize) -> Self {
        Self {
            files,
            params,
            layers,
            known: RefCell::default(),
        }
    }

    pub(super) fn estimator(&self, split: &Split) -> Arc<MemoryEstimator> {
        let new = || {
            let mut params = self.params.clone();
            params.assign(&split.shares, self.layers);
            params.keep_experts(split.first_gpu_experts);
            Arc::new(MemoryEstimator::new(self.files, params))
        };
        Arc::clone(
            self.known
                .borrow_mut()
                .entry(split.clone())
                .or_insert_with(new),
        )
    }

    /// The most layers that fit `aims` in these proportions.
    pub(super) fn scale_down(
        &self,
        weights: &[f64],
        aims: &[u64],
        context: ContextParams,
    ) -> Result<Split, Failure> {
        let split = |layers| Split::in_proportion(layers, weights);
        search::largest(self.layers, aims, |layers| {
            self.estimator(&split(layers)).total(context)
        })
        .map(split)
    }

    /// Fills each device to its aim with up to `layers` in all, from the last device to the first.
    ///
    /// A token uses all of a layer's attention but few of its experts, so where `moves_experts`, the
    /// first device takes all the layers that it can without them, and then as many experts as it can.
    pub(super) fn fill(
        &self,
        layers: usize,
        moves_experts: bool,
        aims: &[u64],
        context: ContextParams,
    ) -> Result<Split, Failure> {
        let mut split = Split::of_whole_layers(vec![0; aims.len()]);
        for device in (0..aims.len()).rev() {
            let most = |most, vary: &dyn Fn(usize) -> Split| {
                let need = |count| Ok(vec![self.estimator(&vary(count)).total(context)?[device]]);
                search::largest::<Failure>(most, &aims[device..=device], need).map(vary)
            };
            let (left, end) = (layers - split.placed(), self.layers - split.placed());
            if left == 0 {
                break;
            }
            let with = |count, first_gpu_experts| {
                let mut shares = split.shares.clone();
                shares[device] = count;
                Split {
                    shares,
                    first_gpu_experts,
                }
            };
            let without_experts = if moves_experts && device == 0 { end } else { 0 };
            let mut filled = most(left, &|count| with(count, without_experts))?;
            if filled.shares[device] == left && without_experts > 0 {
                filled = most(end, &|count| with(left, end - count))?;
            }
            split = filled;
        }
        Ok(split)
    }
}

#[test]
fn shares_follow_their_weights_and_lose_no_layer() {
    let shares = |layers, weights: &[f64]| Split::in_proportion(layers, weights).shares;
    assert_eq!(shares(37, &[3.0, 1.0]), [28, 9]);
    assert_eq!(shares(3, &[0.1, 0.1, 0.1]).iter().sum::<usize>(), 3);
    assert_eq!(shares(5, &[0.0, 0.0]), [0, 5]);
    assert_eq!(shares(5, &[]), [0; 0]);
}
