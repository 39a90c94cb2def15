//! Joins element-wise operators to one chain, and that to the convolution that feeds it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::tract_core::internal::OutletId;

use super::super::chain::{Chain, Source};
use super::super::operator::{Operator, Work};
use super::{MAX_GROUP, Rewriter};

/// Makes the node compute all that only it needs. Later nodes must have had their turn.
pub fn gather(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    if !matches!(*operator.work, Work::Elementwise(_)) || graph.is_unread(id) {
        return Ok(());
    }
    let (members, convolution) = group(graph, id, &operator);
    let members = convolution.into_iter().chain(members).collect_vec();
    let [first, _, ..] = members[..] else { return Ok(()) };
    let operators =
        members.iter().filter_map(|&member| graph.operator(member.into())).cloned().collect_vec();

    let (mut chain, mut inputs) = (Chain::default(), Vec::new());
    let mut sources = HashMap::<OutletId, Source>::new();
    for (&member, each) in members.iter().zip(&operators) {
        let result = if let Work::Elementwise(steps) = &*each.work {
            let source = |input| {
                *sources.entry(input).or_insert_with(|| {
                    inputs.push(input);
                    Source::Input(inputs.len() - 1)
                })
            };
            chain.append(steps, &graph.inputs(member).into_iter().map(source).collect_vec())
        } else {
            inputs = graph.inputs(member);
            Source::Band
        };
        sources.insert(member.into(), result);
    }
    let work = Arc::new(match &*operators[0].work {
        Work::Convolve(convolution) => Work::Convolve(convolution.followed_by(chain)),
        _ => Work::Elementwise(chain),
    });
    let name = format!(
        "{} + {}",
        graph.model.node(first).name,
        operators[1..].iter().map(|each| each.name).join(" + ")
    );
    let Operator { datum_type, shape, .. } = operator;
    for (&member, each) in members.iter().zip(&operators) {
        graph.replace(member, each.clone(), &[])?;
    }
    graph.replace(id, Operator { datum_type, shape, work, ..operators[0].clone() }, &inputs)?;
    graph.model.node_mut(id).name = name;
    Ok(())
}

/// The element-wise nodes whose values reach the rest of the graph only through `last`, in order,
/// and one such convolution.
fn group(graph: &Rewriter, last: usize, operator: &Operator) -> (BTreeSet<usize>, Option<usize>) {
    let (mut members, mut convolution) = (BTreeSet::from([last]), None);
    let mut waiting = BTreeSet::from_iter(graph.inputs(last));
    // A node comes before its readers, so they have all been decided when it is.
    while let Some(outlet) = waiting.pop_last().filter(|_| members.len() < MAX_GROUP) {
        let mut readers = graph.model.outlet_successors(outlet).iter();
        let is_inner =
            !graph.is_selected[outlet.node] && readers.all(|reader| members.contains(&reader.node));
        let Some(earlier) = graph
            .operator(outlet)
            .filter(|earlier| is_inner && earlier.length() == operator.length())
        else {
            continue;
        };
        match &*earlier.work {
            Work::Elementwise(_) => {
                members.insert(outlet.node);
                waiting.extend(graph.inputs(outlet.node));
            }
            Work::Convolve(_) if earlier.datum_type.size_of() == operator.datum_type.size_of() => {
                convolution = convolution.or(Some(outlet.node));
            }
            _ => {}
        }
    }
    (members, convolution)
}
