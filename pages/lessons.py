from npu_ops.ui.notebook.lessons import lessons_page

lessons_page()
