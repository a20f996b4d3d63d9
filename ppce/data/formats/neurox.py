from ppce.data.neurox import ActivationFiles as ActivationFiles
from ppce.data.neurox import write_activations as write_activations
