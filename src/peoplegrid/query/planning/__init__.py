"""What a campaign orders from: whole numbers, supplies and the workbook."""
