//! Computes the rows of a result from those of the operands, one at a time.

use std::io::{Seek, Write};

use super::operand::RowSource;
use super::operation::AlgebraOperation;
use super::plan::{AlgebraError, AlgebraPlan};
use crate::model::{Row, ValueType};
use crate::writer::Writer;

/// Accumulates one row of the result. Counts are summed as integers, so that a small difference of large ones is exact.
struct RowAccumulator {
    value_type: ValueType,
    reals: Vec<f64>,
    counts: Vec<i128>,
}

impl RowAccumulator {
    fn new(value_type: ValueType, width: usize) -> Self {
        Self { value_type, reals: vec![0.0; width], counts: vec![0; width] }
    }

    fn add(&mut self, row: &Row, columns: &[usize]) {
        match row {
            Row::Real(values) => values.iter().zip(columns).for_each(|(&value, &column)| {
                self.reals[column] = self.value_type.combine(self.reals[column], value);
            }),
            Row::Count(values) => {
                values.iter().zip(columns).for_each(|(&value, &column)| self.counts[column] += i128::from(value));
            }
        }
    }

    fn subtract(&mut self, row: &Row, columns: &[usize]) {
        match row {
            Row::Real(values) => values.iter().zip(columns).for_each(|(value, &column)| self.reals[column] -= value),
            Row::Count(values) => {
                values.iter().zip(columns).for_each(|(&value, &column)| self.counts[column] -= i128::from(value));
            }
        }
    }

    fn divided(self, divisor: usize) -> Row {
        let sums = self.reals.into_iter().zip(self.counts);
        if self.value_type == ValueType::COUNT {
            let total =
                |(real, count): (f64, i128)| count.saturating_add(real.round() as i128).clamp(0, u64::MAX.into());
            return Row::Count(sums.map(|sums| total(sums) as u64).collect());
        }
        let total = |(real, count): (f64, i128)| if count == 0 { real } else { real + count as f64 };
        Row::Real(sums.map(|sums| total(sums) / divisor as f64).collect())
    }
}

impl AlgebraPlan {
    /// Writes all values of the result. `operands` must be those whose anchors made the plan, in the same order.
    pub fn write_rows(
        &self,
        operands: &mut [impl RowSource],
        writer: &mut Writer<impl Write + Seek>,
    ) -> Result<(), AlgebraError> {
        (0..self.recipes.len()).try_for_each(|metric| self.write_metric(metric, operands, writer))
    }

    fn write_metric(
        &self,
        metric: usize,
        operands: &mut [impl RowSource],
        writer: &mut Writer<impl Write + Seek>,
    ) -> Result<(), AlgebraError> {
        let (recipe, value_type) = (&self.recipes[metric], self.anchor.metrics[metric].value_type);
        // For each row of an operand: the result's cnode that it goes to, the operand, and its metric and cnode there.
        let mut parts = Vec::new();
        for &(operand, index) in &recipe.terms {
            let cnodes = operands[operand].cnodes(index).map_err(|error| AlgebraError::Read { operand, error })?;
            parts.extend(
                cnodes.into_iter().filter_map(|cnode| Some((self.cnodes[operand][cnode]?, operand, index, cnode))),
            );
        }
        parts.sort_unstable();

        let divisor =
            if self.operation == AlgebraOperation::Mean && value_type.is_additive() { recipe.runs } else { 1 };
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let mut sum = None;
            for &(_, operand, index, cnode) in parts {
                let row = operands[operand].row(index, cnode).map_err(|error| AlgebraError::Read { operand, error })?;
                let Some(row) = row else { continue };
                let sum = sum.get_or_insert_with(|| RowAccumulator::new(value_type, self.anchor.locations.len()));
                match self.operation {
                    AlgebraOperation::Diff if operand > 0 => sum.subtract(&row, &self.columns[operand]),
                    _ => sum.add(&row, &self.columns[operand]),
                }
            }
            if let Some(row) = sum.map(|sum| sum.divided(divisor)).filter(|row| row.reals().any(|value| value != 0.0)) {
                writer.row(&self.anchor, metric, parts[0].0, &row)?;
            }
        }
        Ok(())
    }
}
