"""What each method makes of the logits. BAdd's loss is vanilla's: it differs in the features."""

from fairtune.trainers.images.methods.bias_balance import BiasBalance
from fairtune.trainers.images.methods.dfr import DFR
from fairtune.trainers.images.methods.groupdro import GroupDRO
from fairtune.trainers.images.methods.vanilla import Vanilla

METHODS: dict[str, type[Vanilla]] = {
    "vanilla": Vanilla,
    "badd": Vanilla,
    "groupdro": GroupDRO,
    "bias_balance": BiasBalance,
    "dfr": DFR,
}
