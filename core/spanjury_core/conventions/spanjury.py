"""What no other convention has a name for."""

from spanjury_core.conventions.table import Convention, Fact

PURPOSE = "spanjury.purpose"
REFERENCE = "spanjury.reference"

SPANJURY = Convention(facts={Fact.PURPOSE: (PURPOSE,)}, content=(r"spanjury\.reference",), namespaces=("spanjury.",))
