"""What stage 2 learned, whichever layout it was stored in, and the model that it makes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import peft
import torch

from llava3d_ros.model.checkpoints.tensors import Tensors, check_fit, refuse
from llava3d_ros.model.config import LanguageConfig
from llava3d_ros.model.encoder import SceneEncoder
from llava3d_ros.model.llava3d import Llava3d
from llava3d_ros.model.llm import embedding_tables, load_llm
from llava3d_ros.model.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class Tuning:
    source: Path
    config: LanguageConfig
    tokenizer: Tokenizer
    adapter_config: Any
    adapter: Tensors
    embeddings: Tensors
    """As `embedding_tables` names them."""
    projectors: Tensors
    """As `Connector` names them."""


def projector_tensors(model: Llava3d) -> Tensors:
    state = model.connector.state_dict()
    return {name: value for name, value in state.items() if not name.startswith("encoder.")}


def embedding_tensors(llm: Any) -> Tensors:
    return {name: table.weight for name, table in embedding_tables(llm).items()}


def adapter_tensors(llm: Any) -> Tensors:
    return peft.get_peft_model_state_dict(llm, save_embedding_layers=False)


def assemble(encoder: SceneEncoder, tuning: Tuning, precision: str, base_model: str) -> Llava3d:
    """Load the base LLM, grow its vocabulary, override its embeddings, and then adapt it."""
    config = replace(tuning.config, base_model=base_model or tuning.config.base_model)
    refuse({"input"} - tuning.embeddings.keys(), f"{tuning.source} lacks embeddings")
    vocabulary = max(len(tuning.embeddings["input"]), tuning.tokenizer.seg_id + 1)
    llm = load_llm(config.base_model, vocabulary, encoder.device, precision)
    source = f"{tuning.source}, on {config.base_model},"

    tables = embedding_tensors(llm)
    check_fit(tuning.embeddings, tables, source)
    with torch.no_grad():
        for name, table in tables.items():
            table.copy_(tuning.embeddings[name])

    tuning.adapter_config.inference_mode = False  # so that tuning can go on from here
    llm = peft.get_peft_model(llm, tuning.adapter_config)
    check_fit(tuning.adapter, adapter_tensors(llm), source)
    peft.set_peft_model_state_dict(llm, tuning.adapter)

    model = Llava3d(encoder, llm, tuning.tokenizer, config)
    check_fit(tuning.projectors, projector_tensors(model), source)
    model.connector.load_state_dict(tuning.projectors, strict=False)
    return model
