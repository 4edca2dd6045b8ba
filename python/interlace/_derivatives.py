"""The operator's rules for derivatives and batches, which PyTorch and JAX share.

Every derivative is a linear scan. A sum is its own derivative. A product is a recurrence whose
factors are the elements, so nothing is divided, and zeros need no special case. An extremum copies
the latest element that has set it. A log-sum-exp is a recurrence that keeps a weighted mean. The
rules use only the operator and differentiable functions, so derivatives of any order follow from
them. The one exception is the backward pass of a recurrence, which is a kernel. Where that is
differentiated, `gradients_by_scans` stands in for it.
"""

import math
from collections.abc import Sequence
from typing import Any

from . import _recurrence_kernels
from ._dtypes import COMPLEX
from ._frameworks import Array
from ._lines import Lines
from ._operators import Blank, Operands, Options, ScanOperator, is_one

_IDENTITIES = {"sum": 0.0, "prod": 1.0, "min": math.inf, "max": -math.inf, "logsumexp": -math.inf}
# A log-sum-exp's two shares add up to 1. Smaller errors than this cancel along the line.
_MOST_SHARES = 1.01


def _product_or_zero(xp: Any, factor: Array, term: Array) -> Array:
    """Multiplies, but gives zero for a factor of zero even if the term is infinite."""
    return factor * xp.where(factor == 0, 0, term)


class Derivative:
    """The derivative of one application of the operator. A tangent or gradient of None is zero.

    `operands.values` may be None for a sum or a recurrence. `result` may be None there too, unless
    the derivative by the factors is needed.
    """

    def __init__(
        self, operator: ScanOperator, options: Options, operands: Operands, result: Array
    ) -> None:
        self._operator, self._options = operator, options
        self._operands, self._result = operands, result
        self._lines = Lines(operator, options.axis, options.reverse, operands.heads)
        self._linear = options._replace(op="sum", number=None)

    def tangent(self, tangents: Operands) -> Array:
        """Returns the result's tangent, for forward mode."""
        operator, op = self._operator, self._options.op
        terms, factors, initial, _ = tangents
        if op in ("min", "max"):
            return self._tangent_of_extremum(terms, initial)
        if op == "logsumexp":
            mean, weights = self._weighted_mean(self._options.dtype)
            terms = self._zeros() if terms is None else weights * self._working(terms)
            return mean.tangent(Operands(terms, None, initial))
        if op == "prod":
            terms, factors = None, terms
        if factors is not None:
            product = self._working(factors) * self._working(self._previous_results())
            terms = product if terms is None else self._working(terms) + product
        elif terms is None:
            terms = self._zeros()
        operands = Operands(terms, self._factors(), initial, self._operands.heads)
        return operator.apply(self._linear, operands)

    def gradients(self, gradient: Array, *, of_factors: bool, of_initial: bool) -> Operands:
        """Returns the operands' gradients, for reverse mode. `fitted` must be applied to each."""
        op = self._options.op
        if op in ("min", "max"):
            return self._gradients_of_extremum(gradient, of_initial)
        if op == "logsumexp":
            # The mean's gradients grow with the length, and could overflow in 16 bits.
            mean, weights = self._weighted_mean(self._options.working_dtype)
            found = mean.gradients(self._working(gradient), of_factors=False, of_initial=of_initial)
            return Operands(weights * found.values, None, found.initial)
        if self._factors() is None:
            return self._gradients_of_sum(gradient, of_initial)
        options, operands = self._options, self._operands
        if op == "prod" and operands.initial is None and options.number is None:
            options = options._replace(number=_IDENTITIES[op])
        result = self._result if op == "prod" or of_factors else None
        of_terms, *others = self._operator.recurrence_gradients(
            options._replace(op="sum"),
            Operands(gradient, self._factors(), operands.initial, operands.heads),
            result,
            of_initial,
        )
        factors = None if result is None else others[0]
        initial = others[-1] if of_initial else None
        if op == "prod":
            return self._without_overflow_at_zeros(gradient, factors, initial)
        return Operands(of_terms, factors, initial)

    def _without_overflow_at_zeros(
        self, gradient: Array, values: Array, initial: Array
    ) -> Operands:
        """Mends a product's gradients where a zero has met a partial product that overflowed.

        That gives NaN, although the zero removes the term. The replacements stop at each zero, and
        so lack the derivatives by it. They are therefore used only in place of NaN.
        """
        operator, xp = self._operator, self._operator.xp
        terms, of_initial = self._gradients_of_recurrence(
            gradient, initial is not None, stops_at_zeros=True
        )
        before = self._conjugate(self._previous_results())
        mended = operator.convert(
            _product_or_zero(xp, before, terms), operator.framework.dtype_of(values)
        )
        if initial is not None:
            initial = xp.where(xp.isnan(initial), of_initial, initial)
        return Operands(xp.where(xp.isnan(values), mended, values), None, initial)

    def gradients_by_scans(self, of_initial: bool) -> list[Array]:
        """Does the work of ScanOperator.recurrence_gradients with differentiable operations."""
        operator, options, gradient = self._operator, self._options, self._operands.values
        of_terms, initial = self._gradients_of_recurrence(gradient, of_initial)
        found = [of_terms]
        if self._result is not None:
            found.append(of_terms * self._conjugate(self._previous_results()))
        found += [initial] if of_initial else []
        return _fitted_to_recurrence(operator, options, self._operands, found, of_initial)

    def _gradients_of_sum(self, gradient: Array, of_initial: bool) -> Operands:
        backward = self._linear._replace(reverse=not self._options.reverse)
        values = self._operator.apply(backward, Operands(gradient, heads=self._operands.heads))
        if not of_initial:
            return Operands(values)
        return Operands(
            values, initial=self._working(gradient).sum(axis=backward.axis, keepdims=True)
        )

    def _gradients_of_recurrence(
        self, gradient: Array, of_initial: bool, *, stops_at_zeros: bool = False
    ) -> tuple[Array, Array]:
        """Returns the gradients of the addends and of `initial`."""
        operator, lines, options = self._operator, self._lines, self._options
        factors = lines.expanded(self._conjugate(self._factors()), gradient)
        if options.exclusive:
            # No result depends on the last factor, which must not count even if it is NaN.
            factors = carried = lines.reversed().with_starts(factors, 0)
        else:
            carried = lines.reversed().previous(factors, 0)
        backward = self._linear._replace(reverse=not options.reverse, dtype=options.working_dtype)
        if stops_at_zeros:
            # The ends of segments carry zeros too.
            heads = lines.reversed().restarting_at(carried == 0).heads
            operands = Operands(gradient, carried, heads=heads)
            terms = operator.apply(backward._replace(exclusive=False), operands)
            terms = lines.reversed().previous(terms, 0) if options.exclusive else terms
        else:
            terms = operator.apply(backward, Operands(gradient, carried, heads=lines.heads))
        if not of_initial:
            return terms, None
        pair = lines.at_starts(factors), lines.at_starts(terms)
        first = _product_or_zero(operator.xp, *pair) if stops_at_zeros else pair[0] * pair[1]
        return terms, lines.total(first + lines.at_starts(gradient) if options.exclusive else first)

    def _records(self) -> tuple[Array, Lines]:
        """Returns which elements set the extremum, and the lines that restart at each of them.

        The latest of equal elements sets it, and so does every NaN, as in `torch.cummax`.
        """
        xp, lines = self._operator.xp, self._lines
        values, before = self._operands.values, self._previous_results()
        reaches = values >= before if self._options.op == "max" else values <= before
        records = reaches | xp.isnan(values)
        starts = records if lines.heads is None else records | lines.starts()
        return records, lines.restarting_at(starts)

    def _tangent_of_extremum(self, values: Array, initial: Array) -> Array:
        operator, xp, lines = self._operator, self._operator.xp, self._lines
        records, runs = self._records()
        others = 0 if initial is None else lines.with_starts(self._zeros(), initial)
        values = self._zeros() if values is None else operator.convert(values, self._options.dtype)
        copied = operator.apply(
            self._linear._replace(exclusive=False),
            Operands(xp.where(records, values, others), heads=runs.heads),
        )
        if self._options.exclusive:
            return lines.previous(copied, 0 if initial is None else initial)
        return copied

    def _gradients_of_extremum(self, gradient: Array, of_initial: bool) -> Operands:
        xp, lines, options = self._operator.xp, self._lines, self._options
        records, runs = self._records()
        inclusive = lines.reversed().previous(gradient, 0) if options.exclusive else gradient
        backward = self._linear._replace(reverse=not options.reverse, exclusive=False)
        sums = self._operator.apply(backward, Operands(inclusive, heads=runs.heads))
        if not of_initial:
            return Operands(xp.where(records, sums, 0))
        first = xp.where(lines.at_starts(records), 0, lines.at_starts(sums))
        initial = lines.total(first + lines.at_starts(gradient) if options.exclusive else first)
        return Operands(xp.where(records, sums, 0), initial=initial)

    def _weighted_mean(self, dtype: str) -> tuple["Derivative", Array]:
        """Returns the recurrence that a log-sum-exp's tangents follow, and their weights in it.

        Each step divides the sum so far into the shares of the earlier elements and of the new one.
        The former are the recurrence's factors, and the latter the weights. Neither can overflow.
        """
        operator, xp, operands = self._operator, self._operator.xp, self._operands
        # An error in a logarithm is a relative one in the shares, so 16 bits would be too few.
        inclusive = self._options._replace(exclusive=False, dtype=self._options.working_dtype)
        sums = self._result if inclusive == self._options else operator.apply(inclusive, operands)
        before = Derivative(operator, inclusive, operands, sums)._previous_results()
        sums = xp.where(sums == -math.inf, 0, sums)  # A sum of nothing has shares of 0, not NaN.
        change, weights = before - sums, xp.exp(self._working(operands.values) - sums)
        # A GPU's exp errs to one side near 1, which would add up over a long line.
        factors = xp.where(change > -0.5, 1 + xp.expm1(change), xp.exp(change))
        # Logarithms as large as a mask's -1e9 absorb the change, and both shares then seem whole.
        excess = xp.where(factors + weights > _MOST_SHARES, factors + weights, 1)
        factors, weights = factors / excess, weights / excess
        if self._options.exclusive:
            # No result depends on the last element, which must not count even if it is NaN.
            weights = self._lines.reversed().with_starts(weights, 0)
        recurrence = Operands(None, factors, None, operands.heads)
        return Derivative(operator, self._linear._replace(dtype=dtype), recurrence, None), weights

    def _factors(self) -> Array:
        return self._operands.values if self._options.op == "prod" else self._operands.factors

    def _previous_results(self) -> Array:
        """Returns the value to which each element was applied."""
        operator, options, initial = self._operator, self._options, self._operands.initial
        if options.exclusive:
            return self._result
        if initial is None:
            number = _IDENTITIES[options.op] if options.number is None else options.number
            initial = operator.scalar(number, options.working_dtype, self._result)
        return self._lines.previous(self._result, operator.convert(initial, options.dtype))

    def _conjugate(self, array: Array) -> Array:
        return self._operator.xp.conj(array) if self._operator.conjugates else array

    def _working(self, array: Array) -> Array:
        return self._operator.convert(array, self._options.working_dtype)

    def _zeros(self) -> Array:
        return self._operator.xp.zeros_like(self._result)


def fitted(operator: ScanOperator, gradient: Array, shape: Sequence[int], dtype: str) -> Array:
    """Sums a gradient over the axes along which its operand was broadcast, and converts it."""
    axes = tuple(
        axis
        for axis, (own, full) in enumerate(zip(shape, gradient.shape, strict=True))
        if not is_one(full) and (is_one(own) or own != full)
    )
    if dtype not in COMPLEX and operator.framework.dtype_of(gradient) in COMPLEX:
        gradient = gradient.real
    return operator.convert(gradient.sum(axis=axes, keepdims=True) if axes else gradient, dtype)


def recurrence_blanks(
    operator: ScanOperator, options: Options, operands: Operands, of_factors: bool, of_initial: bool
) -> list[Blank]:
    """Returns the shapes and dtypes of what ScanOperator.recurrence_gradients returns."""
    shape, axis, factors = tuple(operands.values.shape), options.axis, operands.factors
    blanks = [(shape, options.dtype)]
    if of_factors:
        blanks.append((tuple(factors.shape), operator.framework.dtype_of(factors)))
    if of_initial:
        blanks.append(((*shape[:axis], 1, *shape[axis + 1 :]), options.working_dtype))
    return blanks


def _fitted_to_recurrence(
    operator: ScanOperator,
    options: Options,
    operands: Operands,
    found: list[Array],
    of_initial: bool,
) -> list[Array]:
    blanks = recurrence_blanks(operator, options, operands, len(found) > 1 + of_initial, of_initial)
    return [fitted(operator, array, *blank) for array, blank in zip(found, blanks, strict=True)]


def gradients_by_kernel(
    operator: ScanOperator, options: Options, operands: Operands, result: Array, of_initial: bool
) -> list[Array]:
    found = _recurrence_kernels.gradients(operator, options, operands, result, of_initial)
    return _fitted_to_recurrence(operator, options, operands, found, of_initial)


def apply_to_batch(
    operator: ScanOperator, options: Options, operands: Operands, axes: Sequence[int | None]
) -> Array:
    """Applies the operator to a batch, and returns the results stacked along axis 0.

    `axes` gives each operand's batch axis, or None if the whole batch shares the operand.
    """
    xp, pairs = operator.xp, list(zip(operands, axes, strict=True))
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    values, *others = (
        None if array is None else array[None] if axis is None else xp.moveaxis(array, axis, 0)
        for array, axis in pairs
    )
    assert values is not None
    values = xp.broadcast_to(values, (size, *values.shape[1:]))
    return operator.apply(options._replace(axis=options.axis + 1), Operands(values, *others))
