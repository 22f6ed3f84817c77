"""vkq's schemes as recipes for `executorch.export`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from executorch.exir import EdgeCompileConfig
from executorch.export import (
    AOQuantizationConfig,
    BackendRecipeProvider,
    ExportRecipe,
    LoweringRecipe,
    QuantizationRecipe,
    RecipeType,
)
from torch.fx import GraphModule
from torch.nn import Module
from torchao.core.config import AOBaseConfig
from torchao.quantization.transform_module import register_quantize_module_handler

from vkq._quantize.model import quantize
from vkq._quantize.static_int8 import static_quantizer
from vkq._tracing.preserved_state import SavedValues
from vkq.partitioner.partitioner import VkqPartitioner
from vkq.partitioner.training_mode import refuse_training_mode

_PARTITIONER_KEYWORDS = ("external_weights", "precision", "gpus")


class VkqRecipeType(RecipeType):
    """The recipes for `executorch.export`. Each value is "vkq_" and a scheme of `vkq export`."""

    FLOAT = "vkq_float"
    STATIC_INT8 = "vkq_int8"
    INT4_WEIGHTS = "vkq_4w"
    INT8_WEIGHTS = "vkq_8w"
    CODEBOOK4_WEIGHTS = "vkq_codebook4w"
    DYNAMIC_INT8_INT4_WEIGHTS = "vkq_8da4w"
    DYNAMIC_INT8_INT8_WEIGHTS = "vkq_8da8w"
    DYNAMIC_INT8_CODEBOOK4_WEIGHTS = "vkq_codebook4"

    @classmethod
    def get_backend_name(cls) -> str:
        return "vkq"


@dataclass
class _WholeModel(AOBaseConfig):
    """ExecuTorch changes a model only through torchao, which is given the root as one layer."""

    change: Callable[[Module], Module]


def _apply(model: Module, config: _WholeModel) -> Module:
    return config.change(model)


register_quantize_module_handler(_WholeModel)(_apply)


class VkqRecipeProvider(BackendRecipeProvider):
    backend_name = "vkq"

    def get_supported_recipes(self) -> Sequence[RecipeType]:
        return list(VkqRecipeType)

    def create_recipe(self, recipe_type: RecipeType, **keywords: Any) -> ExportRecipe | None:
        """The keywords are those of `VkqPartitioner` and of `recipes.quantize`."""
        if recipe_type not in self.get_supported_recipes():
            return None
        own = {name: keywords.pop(name) for name in _PARTITIONER_KEYWORDS if name in keywords}
        lowering = LoweringRecipe(
            partitioners=[VkqPartitioner(**own)],
            edge_compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        quantization = self._quantization(recipe_type.value.removeprefix("vkq_"), keywords)
        return ExportRecipe(recipe_type.value, quantization, lowering_recipe=lowering, strict=False)

    def _quantization(self, scheme: str, keywords: dict[str, Any]) -> QuantizationRecipe | None:
        if scheme not in ("float", "int8"):
            config = _WholeModel(lambda model: quantize(model, scheme, **keywords))
            is_root = AOQuantizationConfig(config, filter_fn=lambda _, name: name == "")
            return QuantizationRecipe(ao_quantization_configs=[is_root])
        if keywords:
            raise TypeError(f"the recipe vkq_{scheme} takes no {', '.join(keywords)}")
        return _static_int8() if scheme == "int8" else None


def _static_int8() -> QuantizationRecipe:
    """ExecuTorch calibrates between these two passes, which must leave no trace in the buffers."""
    saved: list[SavedValues] = []

    def before_calibration(graph: GraphModule) -> GraphModule:
        refuse_training_mode(graph)
        saved.append(SavedValues(graph))
        return graph

    def after_calibration(graph: GraphModule) -> GraphModule:
        saved.pop().restore()
        return graph

    return QuantizationRecipe(
        [static_quantizer(True)],
        pre_prepare_passes=[before_calibration],
        pre_convert_passes=[after_calibration],
    )
