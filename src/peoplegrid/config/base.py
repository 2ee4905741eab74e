"""What every section of the config shares."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from peoplegrid.language import check_language

LanguageCode = Annotated[str, AfterValidator(check_language)]


def otherwise(remedy: str) -> WrapValidator:
    """Follows a text's pattern, so that a refusal gives the remedy and not the regular expression."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(remedy) from None

    return WrapValidator(validate)


class Section(BaseModel):
    """A field's docstring is its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )
