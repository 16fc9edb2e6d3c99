"""What each method makes of the logits. BAdd's loss is vanilla's: it differs in the features."""

from fairtune.trainers.badd.methods.bias_balance import BiasBalance
from fairtune.trainers.badd.methods.dfr import DFR
from fairtune.trainers.badd.methods.groupdro import GroupDRO
from fairtune.trainers.badd.methods.vanilla import Vanilla

METHODS: dict[str, type[Vanilla]] = {
    "vanilla": Vanilla,
    "badd": Vanilla,
    "groupdro": GroupDRO,
    "bias_balance": BiasBalance,
    "dfr": DFR,
}
