"""How far an evaluator agrees with people. A figure that is undefined is null."""

from pydantic import BaseModel, Field

MIN_PAIRS = 5


class Estimate(BaseModel):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Matrix(BaseModel):
    """Counts of pairs."""

    true_fail: int = Field(description="Both failed it.")
    false_fail: int = Field(description="The evaluator failed it, and people passed it.")
    false_pass: int = Field(description="The evaluator passed it, and people failed it.")
    true_pass: int = Field(description="Both passed it.")


class Figures(BaseModel):
    pairs: int = Field(description="The subjects that both the evaluator and people passed or failed.")
    missing_pairs: int = Field(description=f"How many more are needed. Below {MIN_PAIRS} there are no estimates.")
    matrix: Matrix
    graded: int = Field(description="The subjects that the evaluator passed or failed, reviewed or not.")
    measured_pass_rate: float | None = Field(description="The share of those that it passed.")
    weighted: bool = Field(
        False,
        description="The pairs hold far more or fewer of the evaluator's fails than all that it graded, so the "
        "estimates weigh its fails and its passes back to their true shares.",
    )
    agreement: Estimate | None = None
    false_pass_rate: Estimate | None = Field(None, description="Of what people fail, the share that it passes.")
    false_fail_rate: Estimate | None = Field(None, description="Of what people pass, the share that it fails.")
    precision: Estimate | None = Field(None, description="Of what it fails, the share that people fail.")
    recall: Estimate | None = Field(None, description="Of what people fail, the share that it fails.")
    kappa: Estimate | None = Field(None, description="Cohen's: 0 is chance, and 1 is full agreement.")
    pearson: Estimate | None = Field(None, description="The correlation of its values with people's.")
    corrected_pass_rate: Estimate | None = Field(None, description="The share of the graded that people would pass.")
    uncorrected_because: str | None = Field(None, description="Why there is no corrected pass rate.")
